import datetime

import numpy as np
import pytest

from byheart.jobs.stream import as_row

NOON = datetime.datetime(2026, 3, 1, 12)


def test_numpys_values_become_pythons():
    cells = [np.float32(1.1), np.int8(3), np.True_, np.datetime64(NOON, "ns"), np.datetime64("NaT", "ns")]
    row = as_row({"cells": cells, "inner": {"sums": np.array([1.125], np.float32)}})
    assert repr(row) == repr({"cells": [1.1, 3, True, NOON, None], "inner": {"sums": [1.125]}})


@pytest.mark.needs("ray")  # which brings pandas
def test_those_of_pandas_do_too():
    import pandas as pd

    row = as_row({"cells": [pd.NaT, pd.NA, pd.Timestamp(NOON), pd.Timedelta(hours=1)]})
    assert repr(row) == repr({"cells": [None, None, NOON, datetime.timedelta(hours=1)]})
