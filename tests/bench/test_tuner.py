from itertools import count, cycle
from unittest.mock import patch

from byheart.bench.tuner import compare
from tests.cli.test_cache import byheart


def search(costs, seconds=1000, drift=(1,)):
    factors = cycle(drift)
    with patch("byheart.bench.tuner.time", monotonic=count().__next__):
        return compare("x", 2, list(costs), lambda value: costs[value] * next(factors), seconds)


def test_the_fastest_candidate_wins():
    finding = search({1: 2.0, 2: 1.0, 4: 0.8, 8: 0.9})
    assert (finding.best, finding.speeds[4], finding.speeds[1]) == (4, 1.25, 0.5)


def test_the_default_stays_against_a_small_gain_or_noise():
    assert search({2: 1.0, 4: 0.99}).best == 2
    assert search({2: 1.0, 4: 1.0}, drift=(1.3, 1.0, 1.0, 1.3, 1.0, 1.3)).best == 2


def test_nothing_is_concluded_without_time_for_two_turns():
    finding = search({2: 1.0, 4: 0.1}, seconds=6)
    assert (finding.best, finding.speeds) == (2, {})


def test_the_command_saves_and_forgets(smollm2, fresh_home):
    result = byheart(fresh_home, "tune", str(smollm2.path), "--seconds", "2", "--step-tokens", "128")
    assert result.returncode == 0, result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["--threads", "--tile-tokens", "saved"]
    assert len(list((fresh_home / "tuning").glob("*.json"))) == 1
    assert byheart(fresh_home, "tune", str(smollm2.path), "--forget").returncode == 0
    assert not list((fresh_home / "tuning").glob("*.json"))
