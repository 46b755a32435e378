import logging

from byheart.cli.logs import MOST_REPEATS, REPEAT_SECONDS, RepeatLimit

log = logging.getLogger(__name__)


def test_a_flood_of_one_warning_is_counted_and_hides_no_other(caplog, monkeypatch):
    now = 0
    monkeypatch.setattr(caplog.handler, "filters", [RepeatLimit(lambda: now)])

    def fail(error):
        log.error("request %s failed", "a", exc_info=error)

    for _ in range(MOST_REPEATS + 1000):
        fail(OSError())
    fail(KeyError())
    now += REPEAT_SECONDS
    fail(OSError())
    assert caplog.messages[MOST_REPEATS - 2 :] == [
        "request a failed",
        "request a failed (more like this are left out for a while)",
        "request a failed",
        "request a failed (1,000 like this were left out)",
    ]
