"""Adam, fused into one pass over each group of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam


@dataclass(frozen=True)
class Group:
    parameters: Sequence[Tensor]
    penalty: float = 0.0
    """λ in `loss + λ‖θ‖² / (2 · rows)`. It is part of the loss, so this is not AdamW."""
    rows: float = 1.0
    """How many rows the loss averages over. λ is then the precision of a Gaussian prior."""
    pace: float = 1.0
    """A multiple of the learning rate."""


class Adam:
    """Calls torch's functional Adam, because `torch.optim.Adam` takes two seconds to import."""

    def __init__(self, groups: Sequence[Group], betas: tuple[float, float]) -> None:
        self._betas = betas
        self._groups = [(group, _fresh_state(group.parameters)) for group in groups]
        self.parameters = [parameter for group in groups for parameter in group.parameters]

    def descend(self, loss: Tensor, rate: float) -> None:
        self.update(gradients_of(loss, self.parameters), rate)

    def update(self, all_gradients: Sequence[Tensor], rate: float) -> None:
        """Take a step, given a gradient for each of `self.parameters`."""
        found = iter(all_gradients)
        with torch.no_grad():
            for group, (means, squares, steps) in self._groups:
                # The fused kernel reads memory in order, whatever the strides say.
                gradients = [next(found).contiguous() for _ in group.parameters]
                adam(
                    list(group.parameters),
                    gradients,
                    means,
                    squares,
                    [],
                    steps,
                    fused=True,
                    amsgrad=False,
                    beta1=self._betas[0],
                    beta2=self._betas[1],
                    lr=rate * group.pace,
                    weight_decay=group.penalty / group.rows,
                    eps=1e-8 / group.rows,
                    maximize=False,
                )


def gradients_of(
    loss: Tensor, parameters: Sequence[Tensor], differentiable: bool = False
) -> Sequence[Tensor]:
    return torch.autograd.grad(
        loss, parameters, create_graph=differentiable, materialize_grads=True
    )


def _fresh_state(parameters: Sequence[Tensor]) -> tuple[list[Tensor], ...]:
    means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
    return means, squares, [torch.zeros((), device=p.device) for p in parameters]
