"""The training loop. An epoch is one full-batch step for each phase."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.config import Config
from unskew.errors import TrainingError
from unskew.progress import Progress, silent

Step: TypeAlias = Callable[[float], dict[str, Tensor]]
"""Updates some parameters at the given learning rate, and returns its losses by name."""

# Reading a loss makes the host wait for a GPU, so losses are read in batches.
_EPOCHS_PER_CHECK = 10


class Schedule(Config):
    """The length of training, and its learning rate."""

    epochs: int = Field(60, ge=1)
    """Passes over the training rows."""
    learning_rate: float = Field(0.1, gt=0)
    """Adam's step size in the first half of the epochs, after which it falls to zero."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs with no gain on the validation rows, and keep the best."""

    def rate(self, epoch: int) -> float:
        """Return the learning rate of an epoch, from 0. Its linear decay settles Adam's jitter."""
        return self.learning_rate * min(1, 2 * (1 - epoch / self.epochs))


@dataclass
class History:
    """The losses of a run by name, with one value for each epoch."""

    curves: dict[str, list[float]] = field(default_factory=dict)
    final_epoch: int = 0
    """The epoch whose weights the network ends with."""


def train(
    network: nn.Module,
    steps: Sequence[Step],
    schedule: Schedule,
    validate: Callable[[], Tensor] | None = None,
    stop_at: int | None = None,
    progress: Progress = silent,
) -> History:
    """Run the schedule, or its first `stop_at` epochs.

    With `patience` and `validate`, stop when validation stalls and keep the best weights.
    """
    epochs = min(schedule.epochs, stop_at or schedule.epochs)
    history = History(final_epoch=epochs)
    unread: list[dict[str, Tensor]] = []
    best_loss = math.inf
    best_weights: dict[str, Tensor] = {}

    for epoch in range(1, epochs + 1):
        unread.append(_run_epoch(steps, schedule.rate(epoch - 1), validate))
        progress("epoch", epoch, epochs)

        if validate and schedule.patience:
            _read_losses(unread, history)
            validation_loss = history.curves["validation"][-1]
            if validation_loss < best_loss:
                best_loss = validation_loss
                best_weights = {name: value.clone() for name, value in network.state_dict().items()}
                history.final_epoch = epoch
            elif epoch - history.final_epoch >= schedule.patience:
                break
        elif epoch % _EPOCHS_PER_CHECK == 0 or epoch == epochs:
            _read_losses(unread, history)

    if best_weights:
        network.load_state_dict(best_weights)
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise _divergence_error("a weight", epochs)
    return history


def _run_epoch(
    steps: Sequence[Step], rate: float, validate: Callable[[], Tensor] | None
) -> dict[str, Tensor]:
    """Take each step once, and return the losses, which stay on the device."""
    losses = {name: loss.detach() for step in steps for name, loss in step(rate).items()}
    if validate:
        with torch.no_grad():
            losses["validation"] = validate()
    return losses


def _read_losses(unread: list[dict[str, Tensor]], history: History) -> None:
    """Move losses from the device to the history, and raise if any is not finite."""
    for name in unread[0]:
        curve = history.curves.setdefault(name, [])
        for loss in torch.stack([losses[name] for losses in unread]).tolist():
            if not math.isfinite(loss):
                raise _divergence_error(f"the {name} loss", len(curve) + 1)
            curve.append(loss)
    unread.clear()


def _divergence_error(quantity: str, epoch: int) -> TrainingError:
    return TrainingError(
        f"Training diverged: {quantity} is not finite at epoch {epoch}. No model was saved. "
        "Lower learning_rate or raise penalty."
    )
