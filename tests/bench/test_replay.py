import pytest

from byheart.bench.commands import PeerError
from byheart.bench.replay import ApiClient, replay
from byheart.bench.workloads import accuracy, make_cases

CASES = make_cases("tickets", 8)


def test_clients_send_at_once_and_answers_keep_their_order(fake):
    answers, _ = replay(ApiClient(fake(crowd=4).url), CASES, clients=4)
    assert accuracy(CASES, [answer.text for answer in answers]) == 1
    assert {answer[2:] for answer in answers} == {(10, 2, "fake-1")}


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("breaks off", "ended before the answer did"),
        ("fails", "no memory"),
        ("garbled", "not in OpenAI's form"),
        ("refuses", "HTTP 401: wrong key"),
    ],
)
def test_a_fault_is_never_taken_for_a_quick_answer(fake, behaviour, cause):
    with pytest.raises(PeerError, match=cause):
        replay(ApiClient(fake(behaviour=behaviour).url), CASES)
