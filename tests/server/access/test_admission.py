from contextlib import ExitStack

import pytest
from starlette.exceptions import HTTPException

from byheart.server.access.admission import Admission
from byheart.server.access.keys import Key


def refusal(admission, key):
    with pytest.raises(HTTPException) as caught, admission.slot(key):
        pass
    assert caught.value.status_code == 429
    return int(caught.value.headers["Retry-After"])


@pytest.mark.parametrize("rate", [1, 7, 60, 1000])
def test_a_minutes_requests_may_come_at_once_and_the_next_after_retry_after(rate):
    now = 1e6
    admission = Admission(1, clock=lambda: now)
    key = Key(tenant="ann", sha256="0" * 64, requests_per_minute=rate)
    for _ in range(2):
        for _ in range(rate):
            with admission.slot(key):
                pass
        (wait,) = {refusal(admission, key) for _ in range(3)}  # refusals cost nothing
        now += wait - 1
        refusal(admission, key)
        now += 1
        with admission.slot(key):
            pass
        now += 3600  # saves up no more than a minute


def test_a_full_queue_spends_nothing_of_a_keys_rate():
    admission = Admission(1)
    key = Key(tenant="ann", sha256="0" * 64, requests_per_minute=1)
    with admission.slot(None):
        refusal(admission, key)
    with admission.slot(key):
        assert admission.active == 1


def test_busy_tenants_always_leave_places_for_the_next():
    admission, taken = Admission(272), []
    with ExitStack() as held:
        for number in range(5):
            key, before = Key(tenant=f"t{number}", sha256=str(number) * 64), admission.active
            with pytest.raises(HTTPException, match="its share of the queue"):
                while True:
                    held.enter_context(admission.slot(key, is_shared=True))
            taken.append(admission.active - before)
    assert taken == [136, 68, 34, 17, 9]
