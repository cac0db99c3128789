"""Hold PyTorch's float32 products at full precision, whatever the host process has chosen.

TensorFloat-32 keeps 10 bits of each factor, which is too few for a Cholesky factorisation or for
close scores. cuDNN's LSTM uses it by default, and `torch.set_float32_matmul_precision` turns it on
for every product, or bfloat16 on a CPU.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

_FULL = ("none", "ieee")

# The switches belong to the process, so the first thread in sets them, and the last out restores.
_lock = threading.Lock()
_restorers = ExitStack()
_n_holders = 0


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn reduced precision off, and put the caller's choice back afterwards."""
    global _n_holders
    with _lock:
        _pin(_restorers)
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if not _n_holders:
                _restorers.close()


def _pin(restorers: ExitStack) -> None:
    backends: Any = torch.backends
    if torch.cuda.is_initialized() and backends.cudnn.rnn.fp32_precision == "tf32":
        restorers.callback(setattr, backends.cudnn.rnn, "fp32_precision", "tf32")
        backends.cudnn.rnn.fp32_precision = "ieee"

    switches = [backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.rnn]
    if all(switch.fp32_precision in _FULL for switch in switches):
        return
    for switch in switches:
        restorers.callback(_restore, switch, switch.fp32_precision)

    # PyTorch has an older switch too, and raises wherever it finds that the two disagree.
    with suppress(RuntimeError):  # they do already, if the caller has set only the newer
        restorers.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for switch in switches:
        switch.fp32_precision = "ieee"


def _restore(switch: Any, precision: str) -> None:
    # A switch that followed `torch.backends.fp32_precision` must follow it again.
    switch.fp32_precision = "none"
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision
