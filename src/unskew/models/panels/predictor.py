"""What a panel method learns from, and what it leaves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from unskew.data.panel import Panel
from unskew.data.panel_profile import PanelProfile
from unskew.models import storage
from unskew.models.model import Stored
from unskew.progress import Progress
from unskew.stats.metrics import log_losses

if TYPE_CHECKING:
    import torch

    from unskew.training.search import Guess

_KINDS = "perceptron", "lstm", "made", "trees", "summarised", "auto"
_MODULES = {kind: f"{__package__}.{kind}" for kind in _KINDS}


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Panel
    validation: Panel | None
    profile: PanelProfile
    seed: int
    device: "torch.device"


class Predictor(ABC):
    """Each kind's module has a function `restored`, the inverse of `stored`."""

    holds_rows = False
    """Whether it keeps training rows, and so is as private as they are."""

    @abstractmethod
    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A score for each row of a panel's values."""

    @abstractmethod
    def stored(self) -> Stored:
        """The facts name this kind under `kind`."""


@dataclass(frozen=True, eq=False)
class Fitted:
    predictor: Predictor
    kept: int = 0
    """The number of epochs or trees behind it."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Learner(Protocol):
    """Does once whatever all attempts on one problem share."""

    def guesses(self) -> "dict[str, Guess]": ...

    def attempt(self, settings: Any, progress: Progress, stop_at: int | None = None) -> Fitted: ...


def restored(
    group: str, facts: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Predictor:
    module = import_module(_MODULES[facts["kind"]])
    return module.restored(facts, storage.under(group, arrays), profile)


def losses(rows: Panel, scores: np.ndarray) -> np.ndarray:
    if rows.task == "density":
        return -scores
    return log_losses(rows.targets, scores) if rows.binary else (scores - rows.targets) ** 2
