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

_EPOCHS_PER_CHECK = 10
"""Reading a loss makes the host wait for a GPU, so losses are read in batches."""


class Schedule(Config):
    epochs: int = Field(60, ge=1)
    """Passes over the training rows."""
    learning_rate: float = Field(0.1, gt=0)
    """Adam's step size in the first half of the epochs, after which it falls to zero."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs with no gain on the validation rows, and keep the best."""

    def rate(self, epoch: int) -> float:
        """Level for half the run, then down to zero, which settles Adam's jitter."""
        return self.learning_rate * min(1, 2 * (1 - epoch / self.epochs))


@dataclass
class History:
    curves: dict[str, list[float]] = field(default_factory=dict)
    kept: int = 0
    """The number of epochs behind the weights that were kept."""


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
    history = History(kept=epochs)
    unread: list[dict[str, Tensor]] = []
    best: tuple[float, dict[str, Tensor]] = math.inf, {}
    for epoch in range(1, epochs + 1):
        rate = schedule.rate(epoch - 1)
        unread.append({name: loss.detach() for step in steps for name, loss in step(rate).items()})
        if validate:
            with torch.no_grad():
                unread[-1]["validation"] = validate()
        progress("epoch", epoch, epochs)
        if validate and schedule.patience:
            _read(unread, history)
            if history.curves["validation"][-1] < best[0]:
                weights = {name: value.clone() for name, value in network.state_dict().items()}
                best, history.kept = (history.curves["validation"][-1], weights), epoch
            elif epoch - history.kept >= schedule.patience:
                break
        elif epoch % _EPOCHS_PER_CHECK == 0 or epoch == epochs:
            _read(unread, history)
    if best[1]:
        network.load_state_dict(best[1])
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise _diverged("a weight", epochs)
    return history


def _read(unread: list[dict[str, Tensor]], history: History) -> None:
    for name in unread[0]:
        curve = history.curves.setdefault(name, [])
        for loss in torch.stack([losses[name] for losses in unread]).tolist():
            if not math.isfinite(loss):
                raise _diverged(f"the {name} loss", len(curve) + 1)
            curve.append(loss)
    unread.clear()


def _diverged(what: str, epoch: int) -> TrainingError:
    return TrainingError(
        f"Training diverged: {what} is not finite at epoch {epoch}. No model was saved. "
        "Lower learning_rate or raise penalty."
    )
