"""The memory that this process may use: the machine's, or less in a container, a Slurm job or under `ulimit`."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _job_limits()), *_process_limits()])


def free_memory() -> int:
    """Return the bytes that new processes could take."""
    return max(min([psutil.virtual_memory().available, *(limit - used for limit, used in _job_limits())]), 0)


def _job_limits() -> Iterator[tuple[int, int]]:
    """Yield each limit that this process shares with its children, and how much of it is in use."""
    for folder in _cgroups():
        for limit_file, usage in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):  # versions 2 and 1
            with suppress(OSError, ValueError):  # no such file, or "max"
                limit = int((folder / limit_file).read_text())
                counts = dict(line.split() for line in _lines(folder / "memory.stat"))
                yield limit, int(counts.get(usage, 0))
    # Some clusters enforce a job's memory by polling, not by a cgroup.
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    if megabytes:
        yield megabytes * 2**20, psutil.Process().memory_info().rss


def _cgroups() -> Iterator[Path]:
    """Yield this process's control groups and their ancestors. A container sees its own as the root."""
    for line in _lines(MEMBERSHIP):
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (group, *group.parents))


def _process_limits() -> Iterator[int]:
    """Yield what `ulimit -v` and `-d` leave, given that libraries map much memory which they never touch."""
    if sys.platform == "linux":
        import resource

        used = psutil.Process().memory_info()
        for kind, mapped in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - max(mapped - used.rss, 0)


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except OSError:
        return []
