"""PyTorch's fused Adam, called through its functional interface."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that share an L2 penalty and a learning rate."""

    parameters: Sequence[Tensor]
    penalty: float = 0.0
    """λ in `loss + λ‖θ‖² / (2 · rows)`. It is part of the loss, so this is not AdamW."""
    n_rows: float = 1.0
    """How many rows the loss averages over. λ is then the precision of a Gaussian prior."""
    rate_multiple: float = 1.0
    """A multiple of the learning rate."""


class _GroupState:
    """Adam's running moments and step count, for each parameter of a group."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.first_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [torch.zeros((), device=parameter.device) for parameter in parameters]


# `torch.optim.Adam(fused=True)` runs the same kernel and gives the same numbers, but it imports
# torch._dynamo. With PyTorch 2.13 that took a process that fits `ips` to 2,400 rows from 4.6 to
# 6.1 seconds of CPU time, and from 489 to 555 MB.
class Adam:
    """Adam (Kingma and Ba, ICLR 2015), with the learning rate given at each step."""

    def __init__(self, groups: Sequence[ParameterGroup], betas: tuple[float, float]) -> None:
        self._betas = betas
        self._groups = [(group, _GroupState(group.parameters)) for group in groups]
        self.parameters = [parameter for group in groups for parameter in group.parameters]

    def descend(self, loss: Tensor, rate: float) -> None:
        """Take a step that lowers `loss`."""
        self.update(gradients_of(loss, self.parameters), rate)

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor], rate: float) -> None:
        """Take a step, given a gradient for each of `self.parameters`."""
        remaining = iter(gradients)
        for group, state in self._groups:
            adam(
                params=list(group.parameters),
                # The fused kernel reads memory in order, whatever the strides say.
                grads=[next(remaining).contiguous() for _ in group.parameters],
                exp_avgs=state.first_moments,
                exp_avg_sqs=state.second_moments,
                max_exp_avg_sqs=[],
                state_steps=state.steps,
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=rate * group.rate_multiple,
                weight_decay=group.penalty / group.n_rows,
                # The gradients of a mean shrink with its number of rows, so ε must too.
                eps=1e-8 / group.n_rows,
                maximize=False,
            )


def gradients_of(
    loss: Tensor, parameters: Sequence[Tensor], differentiable: bool = False
) -> Sequence[Tensor]:
    """Return the gradient for each parameter, which is zero if the loss does not use it."""
    return torch.autograd.grad(
        loss, parameters, create_graph=differentiable, materialize_grads=True
    )
