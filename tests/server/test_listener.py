import pytest

from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.server.listener import check_exposure, listen, url_of


def test_a_port_in_use_is_named():
    with listen("localhost", 0) as first:
        port = first.getsockname()[1]
        assert url_of(first) == f"http://127.0.0.1:{port}"
        with pytest.raises(SettingsError, match=f"port {port}: Address already in use"):
            listen("127.0.0.1", port)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_beyond_loopback_needs_a_key_or_an_opt_out(caplog, address):
    with pytest.raises(SettingsError, match=r"--api-key.*byheart keys.*--no-auth"):
        check_exposure(address, Settings(), locked=False)
    check_exposure(address, Settings(), locked=True)
    assert not caplog.text
    check_exposure(address, Settings(no_auth=True), locked=False)
    assert "anyone who can reach it" in caplog.text


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_loopback_needs_neither(caplog, address):
    check_exposure(address, Settings(), locked=False)
    assert not caplog.text
