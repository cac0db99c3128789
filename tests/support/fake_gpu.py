"""A stand-in for a GPU. Its tensors live on the CPU, but refuse what a GPU's would refuse."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_map_only

DEVICE = torch.device("meta")


class _Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class Elsewhere(TorchFunctionMode):
    """While it holds, whatever is made on `DEVICE` cannot meet the host's arrays or tensors."""

    calls = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), getattr(function, "__name__", "")
        operands = tree_flatten((arguments, keywords))[0]
        far, sent = any(isinstance(own, _Far) for own in operands), keywords.get("device") == DEVICE
        if not (far or sent):
            return function(*arguments, **keywords)
        self.calls += 1
        if function == torch.Tensor.device.__get__:
            return DEVICE
        if sent:
            keywords["device"] = "cpu"
        elif name in ("numpy", "__array__") or any(map(_is_near, operands)):
            raise TypeError(f"{name} needs its operands on one device")
        result = function(*arguments, **keywords)
        kind = torch.Tensor if name == "cpu" else _Far
        if isinstance(result, torch.Tensor):
            return result.as_subclass(kind)
        return tree_map_only(torch.Tensor, lambda own: own.as_subclass(kind), result)


def _is_near(operand):
    return type(operand) in (torch.Tensor, np.ndarray) and operand.ndim > 0
