"""The device that training runs on, and whether a job fits in its memory."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch

from unskew.errors import ConfigError, suggest

_DEVICES = ("auto", "cpu", "cuda")
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def resolve_device(name: str) -> torch.device:
    if name not in _DEVICES:
        raise ConfigError(f"There is no device {name!r}. {suggest(name, _DEVICES)}")
    if name == "cuda" and not torch.cuda.is_available():
        raise ConfigError(
            "The device is 'cuda', but PyTorch finds no GPU. Set the device to 'cpu' or 'auto', "
            "or install a CUDA build of PyTorch on a machine with an NVIDIA GPU."
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def require_memory(needed: float, device: torch.device, job: str, remedy: str) -> None:
    free = free_bytes(device)
    if needed > free:
        raise ConfigError(
            f"{job} needs about {needed / 1e9:,.1f} GB on the {device.type} device, "
            f"and {free / 1e9:,.1f} GB are free. {remedy}"
        )


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    free = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free
