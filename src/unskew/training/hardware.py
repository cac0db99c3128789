"""The device that training runs on, and whether a job fits in its memory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from unskew.errors import ConfigError, suggest
from unskew.training.memory import free_host_bytes

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")

_DEVICES = ("auto", "cpu", "cuda")
_MIN_VALUES_FOR_GPU = 200_000
"""On fewer, a GPU would spend its time waiting for the next kernel."""

_worker_number: int | None = None


def choose_device(name: str, n_values: int) -> torch.device:
    """Return the device for a fit on this many values. `auto` keeps a small fit on the CPU."""
    if name == "auto" and n_values < _MIN_VALUES_FOR_GPU:
        return CPU
    return resolve_device(name)


def resolve_device(name: str) -> torch.device:
    """Return the device that the setting names. `auto` is a GPU if there is one that works."""
    if name not in _DEVICES:
        raise ConfigError(f"There is no device {name!r}. {suggest(name, _DEVICES)}")
    if name == "cpu" or (name == "auto" and not _has_working_gpu()):
        return CPU

    if not torch.cuda.is_available():
        raise ConfigError(
            "The device is 'cuda', but PyTorch finds no GPU. Set the device to 'cpu' or 'auto', "
            "or install a CUDA build of PyTorch on a machine with an NVIDIA GPU."
        )
    fault = _gpu_fault()
    if fault:
        raise ConfigError(f"The device is 'cuda'. {fault} Or set the device to 'cpu' or 'auto'.")
    return _current_gpu()


def share_gpus(worker_number: int) -> None:
    """Make this process one of several that take the machine's GPUs in turn, once it needs one."""
    global _worker_number
    _worker_number = worker_number


def _current_gpu() -> torch.device:
    if _worker_number is not None:
        torch.cuda.set_device(_worker_number % torch.cuda.device_count())
    # Each thread has its own current GPU, which starts as the first. So the index must be named.
    return torch.device("cuda", torch.cuda.current_device())


@cache
def _has_working_gpu() -> bool:
    if not torch.cuda.is_available():
        return False
    fault = _gpu_fault()
    if fault:
        logger.warning("Training runs on the CPU. %s", fault)
    return fault is None


def _gpu_fault() -> str | None:
    """Return why PyTorch cannot use the GPU, or None if it can."""
    # PyTorch calls a GPU available even if its build has no kernels for it, so run one.
    try:
        torch.ones(1, device=_current_gpu()).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        return f"PyTorch cannot run on this GPU ({cause}). Install a build that supports it."
    return None


def require_memory(needed: float, device: torch.device, job: str, remedy: str) -> None:
    """Raise a `ConfigError` that names the job and the remedy, unless `needed` bytes are free."""
    free = free_bytes(device)
    if needed > free:
        raise ConfigError(
            f"{job} needs about {needed / 1e9:,.1f} GB on the {device.type} device, "
            f"and {free / 1e9:,.1f} GB are free. {remedy}"
        )


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    """Turn a failed allocation into a `ConfigError`.

    A job may take more than its estimate, or another process may take its memory.
    """
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, PyTorch raises a plain RuntimeError.
        is_memory_error = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_memory_error and "DefaultCPUAllocator" not in str(error):
            raise
        raise ConfigError(
            "Training ran out of memory, and no model was saved. Choose a smaller model, "
            "use fewer rows, or allow the process more memory."
        ) from error


def free_bytes(device: torch.device) -> int:
    """Return the memory that a job could take on the device, with what PyTorch has cached."""
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    return free_host_bytes()
