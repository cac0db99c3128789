"""The device that training runs on, and whether a job fits in its memory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from unskew.errors import ConfigError, suggest
from unskew.training.memory import free_host_bytes

logger = logging.getLogger(__name__)

_DEVICES = ("auto", "cpu", "cuda")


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
        logger.warning("Training runs on the CPU. %s", fault)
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
    return free_host_bytes()
