"""A stand-in for a GPU. Its tensors keep their values on the CPU, but refuse what a GPU's would.

It checks each of PyTorch's operators below autograd, so it sees backward passes and optimisers too.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from unskew.logs.methods.debiasing.blocks import ROWS_PER_BLOCK
from unskew.training import hardware

DEVICE = torch.device("meta")
"""The one device besides the CPU that a build without CUDA can name and differentiate on."""

aten = torch.ops.aten
_COPIES = {aten._to_copy, aten.copy_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class DeviceError(RuntimeError):
    """A GPU would refuse this operation, or would not repeat its result."""


@contextmanager
def fake_gpu():
    """While it holds, the machine has a GPU. Yields the set of operators that have run on it."""
    with pytest.MonkeyPatch.context() as patch, _PythonData(), _Operators() as operators:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(hardware, "_has_working_gpu", lambda: True)
        patch.setattr(hardware, "_gpu_fault", lambda: None)
        patch.setattr(hardware, "_current_gpu", lambda: DEVICE)
        patch.setitem(ROWS_PER_BLOCK, DEVICE.type, ROWS_PER_BLOCK["cuda"])
        patch.setattr(ThreadPoolExecutor, "submit", _run_at_once)  # a mode holds on one thread
        patch.setattr(torch.nn.Module, "to", _keeping_parameters(torch.nn.Module.to))
        patch.setattr(torch.nn.Module, "cpu", _keeping_parameters(torch.nn.Module.cpu))
        yield operators.seen


def _keeping_parameters(move):
    """As on CUDA, a module that moves keeps its parameter objects, so shared ones stay shared."""

    def move_in_place(module, *arguments):
        torch.__future__.set_swap_module_params_on_conversion(True)
        try:
            return move(module, *arguments)
        finally:
            torch.__future__.set_swap_module_params_on_conversion(False)

    return move_in_place


def _run_at_once(pool, work, *arguments, **keywords):
    future = Future()
    future.set_result(work(*arguments, **keywords))
    return future


class _DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        raise DeviceError(f"{operator} got a tensor that has outlived its GPU")

    def __repr__(self):
        return f"on the stand-in: {self.held!r}"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise DeviceError("NumPy cannot read a tensor on the GPU")


class _Operators(TorchDispatchMode):
    """Runs each operator on the values that the device's tensors hold, if a GPU would run it."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        operands = tree_leaves((arguments, keywords))
        on_device = {id(own.held): own for own in operands if isinstance(own, _DeviceTensor)}
        destination = keywords.get("device")
        if not on_device and destination != DEVICE:
            return operator(*arguments, **keywords)

        self.seen.add(operator.overloadpacket.__name__)
        if destination is None:
            _check_devices(operator, arguments, operands)
        else:
            keywords["device"] = hardware.CPU
        if any(isinstance(operand, torch.Generator) for operand in operands):
            raise DeviceError(f"{operator} got a generator of the CPU")
        held = tree_map_only(_DeviceTensor, lambda own: own.held, (arguments, keywords))
        _check_repeatable(operator, held[0])
        result = operator(*held[0], **held[1])

        is_download = operator is aten.copy_.default and arguments[0].is_cpu
        if is_download or destination == hardware.CPU:
            return result

        if torch.Tag.inplace_view in operator.tags:  # the wrapper must change its shape too
            return return_and_correct_aliasing(operator, arguments, keywords, arguments[0])

        def to_device(values):
            if id(values) in on_device:  # it was changed in place
                return on_device[id(values)]
            return _DeviceTensor(values)

        return tree_map_only(torch.Tensor, to_device, result)


def _check_devices(operator, arguments, operands):
    """CUDA takes from the host only a number to read, a tensor to copy, or indices."""
    if operator.overloadpacket in _COPIES:
        return
    if operator.overloadpacket in _INDEXING:
        operands = [arguments[0], *arguments[2:]]
    for operand in operands:
        if not isinstance(operand, torch.Tensor) or isinstance(operand, _DeviceTensor):
            continue
        is_written = operator._schema.is_mutable and operand is arguments[0]
        if operand.ndim or is_written or not operand.is_cpu:
            raise DeviceError(f"{operator} needs its operands on one device")


def _check_repeatable(operator, arguments):
    """Refuse the sums of floats whose order varies on CUDA (torch.use_deterministic_algorithms)."""
    name = operator.overloadpacket.__name__.rstrip("_")
    if name == "index_add":
        varies = len(arguments[2].unique()) < len(arguments[2])
    elif name == "scatter_add":
        target, dimension, index = arguments[:3]
        ones = torch.ones_like(index)
        varies = (ones.new_zeros(target.shape).scatter_add(dimension, index, ones) > 1).any()
    else:
        varies = name == "cumsum"
    if varies and arguments[0].is_floating_point():
        raise DeviceError(f"{operator} adds in an order that varies between runs")


class _PythonData(TorchFunctionMode):
    """Keeps the values of lists and arrays, which PyTorch drops on their way to `DEVICE`."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function in (torch.tensor, torch.as_tensor) and keywords.get("device") == DEVICE:
            tensor = function(*arguments, **keywords | {"device": None}).to(DEVICE)
            if keywords.get("requires_grad"):
                return tensor.detach().requires_grad_()
            return tensor
        if not (arguments and isinstance(arguments[0], _DeviceTensor)):
            return function(*arguments, **keywords)

        tensor, *rest = arguments
        if function is torch.Tensor.new_tensor:
            return torch.tensor(*rest, **{"dtype": tensor.dtype} | keywords).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = rest[0] if isinstance(rest[0], tuple) else (rest[0],)
            rest[0] = tuple(map(_as_index, index))
        if function == torch.Tensor.data.__set__:
            tensor.held = rest[0].held
        return function(tensor, *rest, **keywords)


def _as_index(index):
    if isinstance(index, list | np.ndarray):
        return torch.tensor(index)
    return index
