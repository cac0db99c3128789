"""How much of the host's memory this process may still take. It imports no torch."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from unskew.errors import ConfigError

_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_GROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
"""For versions 2 and 1 of Linux's control groups: the limit, and the use that cannot be evicted."""


def free_host_bytes() -> int:
    available = psutil.virtual_memory().available
    return max(0, min([available, *_under_ulimits(), *_in_control_groups()]))


def require_host_memory(needed: float, job: str, remedy: str) -> None:
    free = free_host_bytes()
    if needed > free:
        raise ConfigError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB are free. {remedy}"
        )


def _under_ulimits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _in_control_groups() -> Iterator[int]:
    """What a container, a systemd unit or a batch job leaves. Any group above may set the limit."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        (limit, used), own = _GROUP_FILES[controller], PurePosixPath(path.lstrip("/"))
        for group in own, *own.parents:
            folder = _ALL_GROUPS / controller / group
            with suppress(OSError, ValueError, KeyError):  # hidden by the container, or "max"
                uses = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()) - int(uses[used])
