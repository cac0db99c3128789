"""What the networks for panels share: minibatch training, scoring in blocks, and storage.

A supervised network predicts the difference from the mean target, in logits or in standard
deviations. So a penalty on its weights shrinks it towards the base rate.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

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
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.loop import History, Schedule, train
from unskew.training.precision import full_precision

_ROWS_PER_BLOCK = 2048
_EPOCHS_AVERAGED = 2

_Criterion: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""Maps a network's outputs and the targets to each row's loss."""


class NetworkSettings(Schedule):
    """The settings of minibatch training."""

    epochs: int = Field(60, ge=1)
    learning_rate: float = Field(0.01, gt=0)
    patience: int | None = Field(15, ge=1)
    penalty: Searched = None
    """λ on the weights."""
    batch: int | None = Field(None, ge=2)
    """Rows in a step. By default a sixteenth of them, from 16 to 512 (for an LSTM, to 128)."""

    def batch_size(self, n_rows: int) -> int:
        """Return `batch`, or its default for this many training rows."""
        return self.batch or min(max(n_rows // 16, 16), 512)


class SupervisedSettings(NetworkSettings):
    """The settings of a network that predicts a label."""

    balanced: bool = False
    """Weigh all outcomes equally. Scores are shifted back, so they stay calibrated."""


@contextmanager
def seeded(problem: PanelProblem) -> Iterator[None]:
    """Seed torch's global generators, which layers draw from, and restore them afterwards."""
    gpus = []
    if problem.device.type == "cuda":
        gpus.append(problem.device)
    with torch.random.fork_rng(gpus):
        # `torch.manual_seed` would also reseed the GPUs whose state is not put back.
        torch.default_generator.manual_seed(problem.seed)
        if problem.device.type == "cuda":
            with torch.cuda.device(problem.device):
                torch.cuda.manual_seed(problem.seed)
        yield


def train_network(
    network: nn.Module,
    batch_loss: Callable[..., Tensor],
    tensors: Sequence[Tensor],
    validation: Sequence[Tensor] | None,
    settings: NetworkSettings,
    progress: Progress,
    stop_at: int | None,
) -> History:
    """Train `network` in place. `batch_loss` takes a network and a batch of each tensor.

    Adam updates a copy, and `network` holds a moving average of its weights (Polyak averaging).
    Minibatches make the weights noisy, and a final fit has no validation rows to pick an epoch by.
    """
    n_rows = len(tensors[0])
    n_batches = max(1, n_rows // settings.batch_size(n_rows))
    online = _copy(network).train()
    network.eval()
    averaged_state = _float_state(network)
    online_state = _float_state(online)

    weights = [parameter for parameter in online.parameters() if parameter.dim() > 1]
    biases = [parameter for parameter in online.parameters() if parameter.dim() == 1]
    groups = [
        ParameterGroup(weights, settings.penalty or 0, n_rows),
        ParameterGroup(biases, 0, n_rows),
    ]
    optimiser = Adam(groups, betas=(0.9, 0.99))
    n_steps = 0

    def run_epoch(learning_rate: float) -> dict[str, Tensor]:
        nonlocal n_steps
        total = tensors[0].new_zeros((), dtype=torch.float32)
        for batch in torch.randperm(n_rows).to(total.device).tensor_split(n_batches):
            loss = batch_loss(online, *(tensor[batch] for tensor in tensors))
            optimiser.descend(loss, learning_rate)
            total = total + loss.detach()
            n_steps += 1
            # The average is short at first, so that it forgets the initial weights.
            averaging_rate = max(min(1, 4 / n_steps), 1 / (_EPOCHS_AVERAGED * n_batches))
            torch._foreach_lerp_(averaged_state, online_state, averaging_rate)
        return {"training": total / n_batches}

    def validation_loss() -> Tensor:
        assert validation
        blocks = zip(*(tensor.split(_ROWS_PER_BLOCK) for tensor in validation), strict=True)
        sums = [batch_loss(network, *block) * len(block[0]) for block in blocks]
        return torch.stack(sums).sum() / len(validation[0])

    validate = validation_loss if validation else None
    return train(network, [run_epoch], settings, validate, stop_at, progress)


def train_supervised(
    network: nn.Module,
    inputs: Sequence[Sequence[np.ndarray]],
    problem: PanelProblem,
    settings: SupervisedSettings,
    progress: Progress,
    stop_at: int | None,
) -> History:
    """Train `network` to predict the label. `inputs` has its arguments for each `problem.parts`."""
    device = problem.device
    criterion = _build_criterion(problem.profile, settings.balanced, device)

    def batch_loss(
        network: nn.Module, targets: Tensor, weights: Tensor, *arguments: Tensor
    ) -> Tensor:
        return (weights * criterion(network(*arguments), targets)).mean()

    def to_tensors(rows: Panel, arguments: Sequence[np.ndarray]) -> list[Tensor]:
        targets = problem.profile.standardise_targets(rows.targets).astype(np.float32)
        weights = rows.weights.astype(np.float32)
        return [torch.from_numpy(array).to(device) for array in [targets, weights, *arguments]]

    training = to_tensors(problem.rows, inputs[0])
    validation = None
    if problem.validation:
        validation = to_tensors(problem.validation, inputs[1])
    network.to(device)
    history = train_network(network, batch_loss, training, validation, settings, progress, stop_at)
    network.cpu()
    return history


@torch.no_grad()
@full_precision()
def forward_in_blocks(
    network: Callable[..., Tensor],
    values: np.ndarray,
    encode: Callable[[np.ndarray], Sequence[np.ndarray]],
) -> np.ndarray:
    """Run the network on blocks of rows. `encode` turns a block into the network's arguments."""
    if not len(values):
        return np.empty(0)
    outputs = []
    for start in range(0, len(values), _ROWS_PER_BLOCK):
        arrays = encode(values[start : start + _ROWS_PER_BLOCK])
        outputs.append(network(*map(torch.from_numpy, arrays)).numpy())
    return np.concatenate(outputs, dtype=np.float64)


def outputs_to_scores(outputs: np.ndarray, profile: PanelProfile) -> np.ndarray:
    """Turn a supervised network's outputs into probabilities, or numbers in the label's units."""
    if profile.class_shares:
        logits = outputs.reshape(-1, profile.n_outputs) + np.log(profile.class_shares)
        return softmax(logits, axis=1)
    if profile.binary:
        return expit(outputs + _base_rate_logit(profile))
    return profile.target_mean + profile.target_deviation * outputs


def export_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """Return the network's state as arrays of at least one dimension."""
    return {name: np.atleast_1d(tensor.numpy()) for name, tensor in network.state_dict().items()}


def load_network(build: Callable[[], nn.Module], arrays: dict[str, np.ndarray]) -> nn.Module:
    """Build a network, and give it the state that `export_weights` returned."""
    with torch.random.fork_rng([]):  # opening a model must not move the caller's generator
        network = build()
    state = {
        name: torch.tensor(arrays[name]).view(tensor.shape)
        for name, tensor in network.state_dict().items()
    }
    network.load_state_dict(state)
    return network.eval()


def _copy(network: nn.Module) -> nn.Module:
    copied = copy.deepcopy(network)
    # A copy's weights lie apart, and cuDNN would gather an LSTM's into one block at every step.
    for module in copied.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters()
    return copied


def _build_criterion(profile: PanelProfile, balanced: bool, device: torch.device) -> _Criterion:
    if profile.class_shares:
        return _multiclass_criterion(torch.tensor(profile.class_shares, device=device), balanced)
    if profile.binary:
        return _binary_criterion(_base_rate_logit(profile), balanced, device)
    return partial(functional.mse_loss, reduction="none")


def _multiclass_criterion(class_shares: Tensor, balanced: bool) -> _Criterion:
    def criterion(outputs: Tensor, targets: Tensor) -> Tensor:
        classes = targets.long()
        if not balanced:
            return functional.cross_entropy(outputs + class_shares.log(), classes, reduction="none")
        # The classes now weigh the same, so the outputs are differences from even odds.
        losses = functional.cross_entropy(outputs, classes, reduction="none")
        return losses / class_shares[classes] / len(class_shares)

    return criterion


def _binary_criterion(base_logit: float, balanced: bool, device: torch.device) -> _Criterion:
    positive_weight = 1.0
    if balanced:
        positive_weight = math.exp(-base_logit)
    weight = torch.tensor(positive_weight, device=device)
    # Adding the weight's logarithm in training only leaves the predictions calibrated.
    offset = base_logit + math.log(positive_weight)

    def criterion(outputs: Tensor, targets: Tensor) -> Tensor:
        logits = outputs + offset
        return functional.binary_cross_entropy_with_logits(
            logits, targets, pos_weight=weight, reduction="none"
        )

    return criterion


def _base_rate_logit(profile: PanelProfile) -> float:
    return float(logit(np.clip(profile.target_mean, 1e-4, 1 - 1e-4)))


def _float_state(network: nn.Module) -> list[Tensor]:
    """Return the parameters, and buffers such as batch normalisation's running statistics."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
