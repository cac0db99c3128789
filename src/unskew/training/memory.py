"""How much of the host's memory this process may still take. It imports no torch."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from unskew.errors import ConfigError

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, which is "" in version 2 of Linux's control groups and "memory" in version 1:
# the file that holds the limit, and the key in memory.stat of the use that cannot be evicted.
_CGROUP_FIELDS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_host_bytes() -> int:
    """Return the available memory, or less where a ulimit or a control group leaves less."""
    available = psutil.virtual_memory().available
    return max(0, min([available, *_ulimit_headroom(), *_cgroup_headroom()]))


def require_host_memory(needed: float, job: str, remedy: str) -> None:
    """Raise a `ConfigError` that names the job and the remedy, unless `needed` bytes are free."""
    free = free_host_bytes()
    if needed > free:
        raise ConfigError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB are free. {remedy}"
        )


def _ulimit_headroom() -> Iterator[int]:
    """Yield the bytes left under `ulimit -v` and `ulimit -d`, where those are set."""
    if not psutil.LINUX:
        return
    process = psutil.Process()
    usage = process.memory_info()
    for resource, used in (psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data):
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - used


def _cgroup_headroom() -> Iterator[int]:
    """Yield the bytes left under each limit of a container, a systemd unit or a batch job."""
    if not _PROCESS_CGROUPS.exists():
        return
    for line in _PROCESS_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FIELDS:
            continue
        limit_file, usage_key = _CGROUP_FIELDS[controller]

        # Any group above the process's may set a limit too.
        process_group = PurePosixPath(path.lstrip("/"))
        for group in [process_group, *process_group.parents]:
            folder = _CGROUP_ROOT / controller / group
            with suppress(OSError, ValueError, KeyError):  # hidden by the container, or "max"
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit_file).read_text()) - int(usage[usage_key])
