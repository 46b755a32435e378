"""Cells that come from NumPy and pandas."""

import datetime
from typing import Any

import numpy as np


def python_value(value: Any) -> Any:
    """Python's own value for one of NumPy or pandas. pandas is slow to import, so its types go by name."""
    match value:
        case _ if type(value).__name__ in ("NaTType", "NAType"):
            return None
        case np.floating():
            return float(str(value))  # item() would make 1.100000023841858 of a float32's 1.1
        case np.datetime64() | np.timedelta64() if np.datetime_data(value.dtype)[0] == "ns":
            return value.astype(f"{value.dtype.char}8[us]").item()  # or it would be an int
        case np.generic():
            return value.item()
        case np.ndarray():
            return list(map(python_value, value)) if value.ndim else python_value(value[()])
        case datetime.datetime() if hasattr(value, "to_pydatetime"):
            return value.to_pydatetime(warn=False)
        case datetime.timedelta() if hasattr(value, "to_pytimedelta"):
            return value.to_pytimedelta()
        case list():
            return list(map(python_value, value))
        case tuple():
            return tuple(map(python_value, value))
        case dict():
            return {name: python_value(each) for name, each in value.items()}
    return value
