import logging
import os
from types import SimpleNamespace

import psutil
import pytest

from byheart.config import host

GIB = 1 << 30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Builds /proc and /sys for 16 cores of two hyperthreads, with 24 GiB of which 20 are free."""

    def build(cgroup="0::/", files=None, affinity=range(32)):
        tree = {"proc/self/cgroup": cgroup}
        tree |= {f"sys/fs/cgroup/{name}": text for name, text in (files or {}).items()}
        for cpu in range(32):
            tree[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = (
                f"{cpu % 16},{cpu % 16 + 16}"
            )
        for name, text in tree.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(affinity), raising=False)

    monkeypatch.setattr(host, "_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=24 * GIB, available=20 * GIB))
    return build


@pytest.mark.parametrize(("affinity", "threads"), [(range(32), 16), ({0, 16}, 1), ({0, 1, 17}, 2)])
def test_hyperthreads_of_one_core_count_once(machine, affinity, threads):
    machine(affinity=affinity)
    assert host.default_threads() == threads


def test_threads_take_whole_cores_first_and_the_nodes_in_turn(machine, tmp_path):
    machine(affinity={0, 1, 2, 8, 9, 16})
    assert host.place_threads(2) == ([0, 1], [])
    for cpu in range(32):
        (tmp_path / f"sys/devices/system/cpu/cpu{cpu}/node{cpu % 16 // 8}").mkdir()
    assert host.place_threads(1) == ([0], [])
    assert host.place_threads(3) == ([0, 8, 1], [0, 1])
    assert host.place_threads(9) == ([0, 8, 1, 9, 2, 16], [0, 1])
    assert host.most_threads() == 6


def rate_cores(root, capacities):
    for cpu, capacity in enumerate(capacities):
        (root / f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity").write_text(f"{capacity}\n")


@pytest.mark.parametrize(("affinity", "threads"), [({*range(16), 22}, 6), (range(6, 10), 1), (range(4), 4)])
def test_intels_efficiency_cores_count_only_where_there_are_no_others(machine, tmp_path, affinity, threads):
    machine(affinity=affinity)
    (tmp_path / "sys/devices/cpu_atom").mkdir()
    (tmp_path / "sys/devices/cpu_atom/cpus").write_text("0-8,15,22\n")
    assert host.default_threads() == threads


@pytest.mark.parametrize(
    ("capacities", "threads"),
    [([414] * 4 + [1024] * 4, 4), ([280] * 4 + [855] * 3 + [1024], 4), ([1002, 1024] * 4, 8)],
    ids=["big and little", "three kinds", "nearly alike"],
)
def test_arms_little_cores_are_left_out(machine, tmp_path, capacities, threads):
    machine(affinity=range(8))
    rate_cores(tmp_path, capacities)
    assert (host.default_threads(), host.most_threads()) == (threads, 8)


def test_pinned_threads_take_performance_cores_first(machine, tmp_path):
    machine(affinity={0, 1, 2, 3, 18})
    rate_cores(tmp_path, [414, 414] + [1024] * 30)
    assert host.place_threads(5) == ([2, 3, 0, 1, 18], [])


def test_a_quota_is_rounded_down_and_logged(machine, caplog):
    machine(files={"cpu.max": "250000 100000"})
    with caplog.at_level(logging.INFO, logger="byheart"):
        assert host.default_threads() == 2
    assert caplog.messages == ["using 2 threads: the cgroup allows 2.5 of 16 cores"]


@pytest.mark.parametrize(
    ("cgroup", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "400000 100000"}, 4),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": 300000, "cpu/a/cpu.cfs_period_us": 50000}, 6),
        ("3:cpu,cpuacct:/docker/id", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
    ],
)
def test_the_tightest_enclosing_quota_holds(machine, cgroup, files, threads):
    machine(cgroup, files)
    assert host.default_threads() == threads


@pytest.mark.parametrize(
    ("cgroup", "files", "limit", "available"),
    [
        ("0::/", {"memory.max": "max"}, 24, 20),
        ("0::/", {"memory.max": 2 * GIB}, 2, 2),
        ("0::/", {"memory.max": 2 * GIB, "memory.current": 3 * GIB}, 2, 0),
        ("0::/a/b", {"a/memory.max": 8 * GIB, "a/memory.current": 7 * GIB, "a/b/memory.max": 4 * GIB}, 4, 1),
        (
            "0::/",
            {
                "memory.max": 8 * GIB,
                "memory.current": 7 * GIB,
                "memory.stat": f"anon {2 * GIB}\nactive_file {GIB}\ninactive_file {4 * GIB}",
            },
            8,
            6,
        ),
        ("5:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712}, 24, 20),
        (
            "5:memory:/a",
            {
                "memory/a/memory.limit_in_bytes": 4 * GIB,
                "memory/a/memory.usage_in_bytes": 3 * GIB,
                "memory/a/memory.stat": f"total_inactive_file {GIB}",
            },
            4,
            2,
        ),
    ],
)
def test_memory_follows_the_cgroup(machine, cgroup, files, limit, available):
    machine(cgroup, files)
    assert (host.memory_limit(), host.memory_available()) == (limit * GIB, available * GIB)


def test_macos_has_no_proc_and_no_affinity(machine, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 12 if logical else 6)
    assert (host.default_threads(), host.memory_limit(), host.memory_available()) == (6, 24 * GIB, 20 * GIB)
