import re

import pytest

from byheart.config.settings import Settings
from byheart.server.access.keyring import Keyring
from tests.cli.test_cache import byheart


def test_add_list_and_remove(tmp_path):
    secret = byheart(tmp_path, "keys", "add", "ann", "--rate", "60").stdout.strip()
    keyring = Keyring(Settings(home=tmp_path))
    key = keyring.find([secret.encode()])
    assert re.search(rf"^{key.id} +ann +60 +any ", byheart(tmp_path, "keys", "list").stdout, re.MULTILINE)
    assert "no key is left" in byheart(tmp_path, "keys", "remove", key.id).stderr
    assert keyring.find([secret.encode()]) is None


@pytest.mark.parametrize(
    ("arguments", "cause"), [("add", "name a tenant"), ("remove ann --rate 1", "with add")]
)
def test_a_mistake_is_one_line(tmp_path, arguments, cause):
    result = byheart(tmp_path, "keys", *arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
