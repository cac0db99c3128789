"""The device that training runs on, and whether a job fits in its memory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
import torch

from unskew.errors import ConfigError, suggest

log = logging.getLogger(__name__)

_DEVICES = ("auto", "cpu", "cuda")
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_GROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
"""For versions 2 and 1 of Linux's control groups: the limit, and the use that cannot be evicted."""


def resolve_device(name: str) -> torch.device:
    if name not in _DEVICES:
        raise ConfigError(f"There is no device {name!r}. {suggest(name, _DEVICES)}")
    if name == "cuda" and not torch.cuda.is_available():
        raise ConfigError(
            "The device is 'cuda', but PyTorch finds no GPU. Set the device to 'cpu' or 'auto', "
            "or install a CUDA build of PyTorch on a machine with an NVIDIA GPU."
        )
    if name == "cuda" and (fault := _gpu_fault()):
        raise ConfigError(f"The device is 'cuda'. {fault} Or set the device to 'cpu' or 'auto'.")
    return _best_device() if name == "auto" else torch.device(name)


@cache
def _best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := _gpu_fault():
        log.warning("Training runs on the CPU. %s", fault)
    return torch.device("cpu" if fault else "cuda")


def _gpu_fault() -> str | None:
    """PyTorch calls a GPU available even if its build has no kernels for it, so run one."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        return f"PyTorch cannot run on this GPU ({cause}). Install a build that supports it."
    return None


def require_memory(needed: float, device: torch.device, job: str, remedy: str) -> None:
    free = free_bytes(device)
    if needed > free:
        raise ConfigError(
            f"{job} needs about {needed / 1e9:,.1f} GB on the {device.type} device, "
            f"and {free / 1e9:,.1f} GB are free. {remedy}"
        )


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    """For a job that took more than its estimate, or whose memory another process took."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (exhausted or "DefaultCPUAllocator" in str(error)):
            raise
        raise ConfigError(
            "Training ran out of memory, and no model was saved. Choose a smaller model, "
            "use fewer rows, or allow the process more memory."
        ) from error


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    available = psutil.virtual_memory().available
    return max(0, min([available, *_under_ulimits(), *_in_control_groups()]))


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
