"""What the panel networks share: minibatch training, scoring in blocks, and storage."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from pydantic import Field
from scipy.special import expit, logit, softmax
from torch import Tensor, nn
from torch.nn import functional

from unskew.core.method import Searched
from unskew.progress import Progress
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.problem import PanelProblem
from unskew.training.adam import Adam, Group
from unskew.training.loop import History, Schedule, train

_ROWS_PER_BLOCK = 2048
_EPOCHS_AVERAGED = 2


class NetworkSettings(Schedule):
    epochs: int = Field(60, ge=1)
    learning_rate: float = Field(0.01, gt=0)
    patience: int | None = Field(15, ge=1)
    penalty: Searched = None
    """λ on the weights."""
    batch: int | None = Field(None, ge=2)
    """Rows in a step. By default a sixteenth of them, from 16 to 512 (for an LSTM, to 128)."""

    def batch_size(self, rows: int) -> int:
        return self.batch or min(max(rows // 16, 16), 512)


class SupervisedSettings(NetworkSettings):
    balanced: bool = False
    """Weigh all outcomes equally. Scores are shifted back, so they stay calibrated."""


@contextmanager
def seeded(problem: PanelProblem) -> Iterator[None]:
    """Layers draw from torch's global generator, which belongs to the caller."""
    with torch.random.fork_rng([problem.device] if problem.device.type == "cuda" else []):
        # `torch.manual_seed` would also reseed the GPUs whose state is not put back.
        torch.default_generator.manual_seed(problem.seed)
        if problem.device.type == "cuda":
            with torch.cuda.device(problem.device):
                torch.cuda.manual_seed(problem.seed)
        yield


def descend(
    network: nn.Module,
    loss_of: Callable[..., Tensor],
    tensors: Sequence[Tensor],
    validation: Sequence[Tensor] | None,
    settings: NetworkSettings,
    progress: Progress,
    stop_at: int | None,
) -> History:
    """Train `network` in place. `loss_of` takes a network and some rows of each tensor.

    What is watched and kept is a running average of the weights. Minibatches jolt the weights
    themselves, and a final fit has no validation rows by which to pick a lucky epoch.
    """
    rows, moving = len(tensors[0]), copy.deepcopy(network).train()
    network.eval()
    weights = Group([p for p in moving.parameters() if p.dim() > 1], settings.penalty or 0, rows)
    biases = Group([p for p in moving.parameters() if p.dim() == 1], 0, rows)
    optimiser = Adam([weights, biases], betas=(0.9, 0.99))
    averages, currents = (_floats(module) for module in (network, moving))
    batches, taken = max(1, rows // settings.batch_size(rows)), 0

    def epoch(rate: float) -> dict[str, Tensor]:
        nonlocal taken
        total = tensors[0].new_zeros((), dtype=torch.float32)
        for batch in torch.randperm(rows).to(total.device).tensor_split(batches):
            loss = loss_of(moving, *(tensor[batch] for tensor in tensors))
            optimiser.descend(loss, rate)
            total, taken = total + loss.detach(), taken + 1
            newest = max(min(1, 4 / taken), 1 / (_EPOCHS_AVERAGED * batches))
            torch._foreach_lerp_(averages, currents, newest)
        return {"training": total / batches}

    def validate() -> Tensor:
        assert validation
        blocks = zip(*(tensor.split(_ROWS_PER_BLOCK) for tensor in validation), strict=True)
        sums = [loss_of(network, *block) * len(block[0]) for block in blocks]
        return torch.stack(sums).sum() / len(validation[0])

    return train(network, [epoch], settings, validate if validation else None, stop_at, progress)


def supervise(
    network: nn.Module,
    inputs: Sequence[Sequence[np.ndarray]],
    problem: PanelProblem,
    settings: SupervisedSettings,
    progress: Progress,
    stop_at: int | None,
) -> History:
    """`inputs` has the network's arguments for the training rows, then for any validation rows.

    The network gives the difference from the mean target: in logits, or in standard deviations.
    """
    profile, device = problem.profile, problem.device
    odds = math.exp(-_base(profile)) if profile.binary and settings.balanced else 1.0
    weight, shift = torch.tensor(odds, device=device), _base(profile) + math.log(odds)
    shares = torch.tensor(profile.class_shares or [], device=device)

    def loss_of(network: nn.Module, targets: Tensor, *arguments: Tensor) -> Tensor:
        outputs = network(*arguments)
        if profile.class_shares:
            # Balanced, the classes weigh the same, so the outputs are differences from even odds.
            if settings.balanced:
                each = functional.cross_entropy(outputs, targets.long(), reduction="none")
                return (each / shares[targets.long()]).mean() / len(shares)
            return functional.cross_entropy(outputs + shares.log(), targets.long())
        if not profile.binary:
            return functional.mse_loss(outputs, targets)
        # Shifting by the weight's logarithm here leaves the outputs calibrated.
        return functional.binary_cross_entropy_with_logits(
            outputs + shift, targets, pos_weight=weight
        )

    def on_device(rows: Panel, arguments: Sequence[np.ndarray]) -> list[Tensor]:
        targets = rows.targets
        if profile.numeric:
            targets = (targets - profile.target_mean) / profile.target_deviation
        return [torch.from_numpy(a).to(device) for a in (targets.astype(np.float32), *arguments)]

    validation = on_device(problem.validation, inputs[1]) if problem.validation else None
    tensors = on_device(problem.rows, inputs[0])
    history = descend(network.to(device), loss_of, tensors, validation, settings, progress, stop_at)
    network.cpu()
    return history


@torch.no_grad()
def outputs_of(
    network: Callable[..., Tensor],
    values: np.ndarray,
    inputs_of: Callable[[np.ndarray], Sequence[np.ndarray]],
) -> np.ndarray:
    blocks = (values[at : at + _ROWS_PER_BLOCK] for at in range(0, len(values), _ROWS_PER_BLOCK))
    outputs = [network(*map(torch.from_numpy, inputs_of(block))).numpy() for block in blocks]
    return np.concatenate(outputs, dtype=np.float64) if outputs else np.empty(0)


def scores_of(outputs: np.ndarray, profile: PanelProfile) -> np.ndarray:
    if profile.class_shares:
        return softmax(outputs.reshape(-1, profile.outputs) + np.log(profile.class_shares), axis=1)
    if profile.binary:
        return expit(outputs + _base(profile))
    return profile.target_mean + profile.target_deviation * outputs


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: np.atleast_1d(tensor.numpy()) for name, tensor in network.state_dict().items()}


def with_weights(build: Callable[[], nn.Module], arrays: dict[str, np.ndarray]) -> nn.Module:
    with torch.random.fork_rng([]):  # opening a model must not move the caller's generator
        network = build()
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    network.load_state_dict(
        {name: torch.tensor(arrays[name]).view(shapes[name]) for name in shapes}
    )
    return network.eval()


def _base(profile: PanelProfile) -> float:
    return float(logit(np.clip(profile.target_mean, 1e-4, 1 - 1e-4))) if profile.binary else 0.0


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
