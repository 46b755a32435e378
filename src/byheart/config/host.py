"""How much of this machine the process may use: cores and memory, within its affinity and cgroup."""

import logging
import os
import platform
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath

import psutil

log = logging.getLogger(__name__)

_ROOT = Path("/")  # where /proc and /sys are

# Of the fastest core's capacity. Arm's little cores are rated at about half of it, or less.
_EFFICIENCY_CAPACITY = 0.6

# A cgroup's files for its memory limit and usage, and memory.stat's keys for its page cache.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),  # v2
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),  # v1
)


def default_threads() -> int:
    """One thread for each physical core that affinity and the cgroup's quota allow.

    Efficiency cores are left out, since each operation of a step waits for its slowest thread.
    """
    cores = _performance_cores()
    quota = min(_cpu_quotas(), default=cores)
    # Rounded down: a thread that is throttled in mid-step makes all the others wait for it.
    threads = max(1, min(cores, int(quota)))
    if threads < cores:
        log.info("using %d threads: the cgroup allows %g of %d cores", threads, quota, cores)
    return threads


def most_threads() -> int:
    """As `default_threads`, with every hyperthread and efficiency core."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min([cpus, *_cpu_quotas()])))


def place_threads(threads: int) -> tuple[list[int], list[int]]:
    """A CPU for each thread, and those CPUs' NUMA nodes if there are several.

    Performance cores come first, then efficiency cores, then hyperthreads, and the nodes take turns.
    """
    if not hasattr(os, "sched_getaffinity"):  # macOS
        return [], []
    seats: defaultdict[object, Iterator[int]] = defaultdict(count)
    cpus = os.sched_getaffinity(0)
    slow, ranked = _efficiency_cpus(cpus), []
    for cpu in sorted(cpus):
        rank, node = (next(seats[_core_of(cpu)]), cpu in slow), _node_of(cpu)
        ranked.append((rank, next(seats[rank, node]), node, cpu))
    chosen = sorted(ranked)[:threads]
    nodes = sorted({node for _, _, node, _ in chosen})
    return [cpu for *_, cpu in chosen], nodes if len(nodes) > 1 else []


def cpu_name() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", _read(_ROOT / "proc/cpuinfo"), re.MULTILINE))
    if {"model name", "cpu family", "model"} <= facts.keys():
        # Virtual machines often have a name that leaves out the generation.
        return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    if {"CPU implementer", "CPU part"} <= facts.keys():
        return f"ARM (implementer {facts['CPU implementer']}, part {facts['CPU part']})"
    return platform.processor() or platform.machine()


def memory_limit() -> int:
    """The lower of physical memory and the cgroup's limit, in bytes."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_cgroups())])


def memory_available() -> int:
    """Bytes that can be taken now without swapping. The page cache counts as free."""
    headrooms = (max(0, limit - used) for limit, used in _memory_cgroups())
    return min([psutil.virtual_memory().available, *headrooms])


def _performance_cores() -> int:
    """Or the efficiency cores, for a process that is allowed no others."""
    if not hasattr(os, "sched_getaffinity"):  # macOS
        with suppress(OSError, ValueError):
            command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
            return int(subprocess.run(command, capture_output=True).stdout)
        return psutil.cpu_count(logical=False) or os.cpu_count() or 1
    cpus = os.sched_getaffinity(0)
    return len({_core_of(cpu) for cpu in cpus - _efficiency_cpus(cpus) or cpus})


def _efficiency_cpus(cpus: set[int]) -> set[int]:
    """Linux lists Intel's, as in "12-19,22". On Arm it rates each core's capacity."""
    if spans := re.findall(r"(\d+)(?:-(\d+))?", _read(_ROOT / "sys/devices/cpu_atom/cpus")):
        return {cpu for cpu in cpus for first, last in spans if int(first) <= cpu <= int(last or first)}
    rated = {cpu: int(_read(_ROOT / f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity") or 0) for cpu in cpus}
    least = max(rated.values()) * _EFFICIENCY_CAPACITY
    return {cpu for cpu in cpus if rated[cpu] < least}


def _core_of(cpu: int) -> str:
    """The hyperthreads of one core all have the same list of siblings."""
    return _read(_ROOT / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def _node_of(cpu: int) -> int:
    links = (_ROOT / f"sys/devices/system/cpu/cpu{cpu}").glob("node[0-9]*")
    return next((int(link.name.removeprefix("node")) for link in links), 0)


def _cpu_quotas() -> Iterator[float]:
    """The cores' worth of time that each enclosing cgroup grants, where it sets a quota."""
    for group in _cgroups("cpu"):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if not quota:
            quota, period = _read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():  # no quota reads "max" or "-1"
            yield int(quota) / int(period)


def _memory_cgroups() -> Iterator[tuple[int, int]]:
    """The limit, and the usage that cannot be reclaimed, of each enclosing cgroup that has a limit."""
    for group in _cgroups("memory"):
        for limit_file, usage_file, cache_keys in _MEMORY_FILES:
            limit = _read(group / limit_file)
            if limit.isdigit():
                stat = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                cache = sum(int(stat.get(key, 0)) for key in cache_keys)
                yield int(limit), max(0, int(_read(group / usage_file) or 0) - cache)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, any of which can set a limit.

    Some may not exist: a container can see its own cgroup mounted as the root, under the host's name.
    """
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # v2 names no controllers
            continue
        mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
        group = PurePosixPath(name.lstrip("/"))
        yield from (mount / level for level in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
