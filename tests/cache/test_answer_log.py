from array import array
from contextlib import closing, contextmanager

from byheart.cache.answer_log import AnswerLog
from byheart.cache.disk_cache import DiskCache
from byheart.config.settings import Settings
from tests.store.helpers import now

ANSWERS = [array("i", [number] * 3) for number in range(100)]


@contextmanager
def open_log(home, model=b"model"):
    with closing(DiskCache(Settings(home=home), "fingerprint")) as cache:
        yield AnswerLog(cache.store, cache.worker, model)


def load(home, tenant, most_tokens, model=b"model"):
    results = []
    with open_log(home, model) as log:
        log.load(tenant, most_tokens, results.append)
    (answers,) = results
    return answers


def test_the_newest_answers_of_a_model_and_tenant_come_back_oldest_first(tmp_path):
    with open_log(tmp_path) as log:
        for answer in ANSWERS:
            log.append(now("ann"), answer)
        log.append(now("bob"), array("i", [7]))
    assert load(tmp_path, "ann", 1000) == ANSWERS
    assert load(tmp_path, "ann", 152) == ANSWERS[50:]
    assert load(tmp_path, "bob", 1000) == [array("i", [7])]
    assert load(tmp_path, "ann", 1000, b"other") == []


def test_a_load_has_the_answers_before_it_and_none_after(tmp_path):
    results = []
    with open_log(tmp_path) as log:
        log.append(now(""), ANSWERS[0])
        log.load("", 1000, results.append)
        log.append(now(""), ANSWERS[1])
    assert results == [ANSWERS[:1]]
