import json
import random

from byheart.fleet import affinity
from byheart.fleet.affinity import Affinity, prefix_hashes

IDLE = {"a": 0, "b": 0, "c": 0}


def hashes(*texts, tenant="", **more):
    messages = [{"role": "user", "content": text} for text in texts]
    return prefix_hashes(tenant, json.dumps({**more, "messages": messages}).encode())


def document(number):
    return f"Document {number}. " * 80


def test_marks_follow_the_prompt_and_the_tenant_and_nothing_else():
    short, longer = hashes(document(1), "Why?"), hashes(document(1), "Why?", "So.", temperature=1)
    assert len(short) > 5 and longer[: len(short) - 1] == short[:-1]
    assert not set(short) & set(hashes(document(1), "Why?", tenant="ann") + hashes(document(2), "Why?"))


def test_a_body_that_makes_no_sense_has_no_marks():
    bodies = (b"", b"{", b"[1]", b"{}", b"\xff", b"[" * 10_000, b'{"prompt": "\\ud800"}')
    assert [prefix_hashes("", body) for body in bodies] == [()] * len(bodies)


def test_documents_are_spread_and_each_is_read_once_though_all_share_a_system_message():
    router, homes, rng = Affinity(), {}, random.Random(0)
    for question in range(100):
        number = rng.randrange(6)
        chosen = router.assign(hashes("Be brief. " * 15, document(number), f"{question}?"), IDLE)
        assert homes.setdefault(number, chosen) == chosen
    assert sorted(homes.values()) == list("aabbcc")


def test_an_overloaded_holder_is_passed_over_and_then_both_hold_the_prefix():
    router, loads, chosen = Affinity(), {"a": 0, "b": 0}, []
    for _ in range(8):
        chosen.append(router.assign(hashes(document(1)), loads))
        loads[chosen[-1]] += 1
    assert len(set(chosen[:4])) == 1 and loads == {"a": 4, "b": 4}


def test_the_longest_prefix_wins_and_a_replica_that_has_gone_does_not():
    router = Affinity()
    router.assign(hashes(document(1)), {"a": 0})
    router.assign(hashes(document(1), document(2)), {"b": 0})
    assert router.assign(hashes(document(1), document(2), "?"), {"a": 0, "b": 3}) == "b"
    assert router.assign(hashes(document(1), document(2), "!"), {"a": 3, "c": 0}) == "a"


def test_old_prefixes_are_forgotten(monkeypatch):
    monkeypatch.setattr(affinity, "_MOST_HASHES", 12)
    router = Affinity()
    for number in range(3):
        router.assign(hashes(document(number)), {"a": 0})
    assert [router.assign(hashes(document(number)), {"a": 1, "b": 0}) for number in (2, 0)] == ["a", "b"]
