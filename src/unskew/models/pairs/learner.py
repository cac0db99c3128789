"""What a recommender method must provide in order to be fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from torch import Tensor, nn

from unskew.data.vocabulary import Vocabulary
from unskew.kernels import Entries
from unskew.models.scorers import Scorer
from unskew.progress import Progress
from unskew.training.loop import Step
from unskew.training.search import Guess


@dataclass(frozen=True)
class Attempt:
    """A fresh network, and how to train, watch and export it."""

    network: nn.Module
    steps: Sequence[Step]
    watched_loss: Callable[[Entries], Tensor]
    scorer: Callable[[], Scorer]
    extras: Callable[[], dict[str, np.ndarray]] = dict
    """Weights to store although scoring does not read them."""


@dataclass(frozen=True)
class Outcome:
    scorer: Scorer
    curves: dict[str, list[float]]
    notes: list[str]
    ids: tuple[Vocabulary, Vocabulary]
    """The problem's users and items, each followed by any others that the scorer knows."""


Run: TypeAlias = Callable[[Progress], Outcome]
"""The work of a method that has a loop of its own."""


class Learner(Protocol):
    """Does once whatever all attempts on one problem share."""

    @property
    def validation(self) -> Entries | None:
        """The rows for `Attempt.watched_loss`."""

    def guesses(self) -> dict[str, Guess]:
        """Where the search starts for each setting that can be searched."""

    def attempt(self, settings: Any) -> Attempt | Scorer | Run:
        """A method with a closed form gives its result at once."""
