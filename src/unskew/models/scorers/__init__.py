"""What a trained recommender reduces to: arrays that score pairs without the training code.

Each kind is a module here with a function `restored`, the inverse of its class's `stored`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from unskew.models.model import Stored

if TYPE_CHECKING:
    from torch import Tensor

    from unskew.models.scorers.posterior import Posterior

Ranker: TypeAlias = Callable[[np.ndarray, "Tensor"], "Tensor"]
"""Takes some users and a users × items buffer. Gives numbers that rank each user's items."""

_MODULES = {kind: f"{__name__}.{kind}" for kind in ("product", "levels", "posterior", "blend")}


class Scorer(ABC):
    """Users and items are positions. UNKNOWN (−1) stands for an id that training did not see."""

    @abstractmethod
    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each pair's score."""

    @abstractmethod
    def ranker(self, items: np.ndarray) -> Ranker:
        """Does once whatever every block of users shares."""

    @abstractmethod
    def stored(self) -> Stored:
        """The facts name this kind under `scorer`."""

    @property
    def posterior(self) -> "Posterior | None":
        """The part that gives intervals and folds in users, if there is one."""
        return None


class Adjustable(Scorer):
    """A scorer that can be calibrated, and blended with others."""

    @abstractmethod
    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """What calibration starts from."""

    @abstractmethod
    def calibrated(self, slope: float, intercept: float) -> Self:
        """With σ(slope · logits + intercept) as its score."""

    @abstractmethod
    def grid(self, items: np.ndarray) -> Ranker:
        """A ranker whose numbers are the scores themselves."""


def restored(facts: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Scorer:
    return import_module(_MODULES[facts.get("scorer", "product")]).restored(facts, arrays)
