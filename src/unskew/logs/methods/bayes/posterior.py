"""The scorer of `bayes`: each pair's mean appeal, and a few draws that say how sure that is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import logit, ndtr, stdtrit

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.scorers import product
from unskew.logs.scorers.base import Adjustable, Ordering, Ranker
from unskew.logs.scorers.product import Product

if TYPE_CHECKING:
    from torch import Tensor

_COVERAGE = 0.9
_PAIRS_PER_BLOCK = 1 << 14


@dataclass(frozen=True)
class Response:
    """score = floor + slope · appeal + Σ step · Φ((appeal − cutpoint) / deviation), in bounds."""

    cutpoints: Sequence[float]
    steps: Sequence[float]
    floor: float
    slope: float
    bounds: Sequence[float]
    calibration: Sequence[float] | None = None
    """A slope and an intercept for the logit of that."""

    def __call__(self, appeal: Any, deviation: Any, normal: Any = ndtr) -> Any:
        score = self.floor + self.slope * appeal
        for cutpoint, step in zip(self.cutpoints, self.steps, strict=True):
            score += step * normal((appeal - cutpoint) / deviation)
        score = score.clip(*self.bounds)
        if not self.calibration:
            return score
        slope, intercept = self.calibration
        return (1 / (1 + math.exp(-intercept) * (1 / score - 1) ** slope)).clip(*self.bounds)


@dataclass(frozen=True, eq=False)
class Draws:
    """In each draw, appeal = Σ gains · user · item. A vector takes one byte for each column."""

    users: np.ndarray
    items: np.ndarray
    units: np.ndarray
    """What 1 stands for, by draw, side and column."""
    gains: np.ndarray

    @staticmethod
    def packed(users: np.ndarray, items: np.ndarray, gains: np.ndarray) -> dict[str, np.ndarray]:
        """One draw's row of each array."""
        units = np.stack([np.abs(side).max(0).clip(1e-12) / 127 for side in (users, items)])
        small = (np.rint(side / units[n]).astype(np.int8) for n, side in enumerate((users, items)))
        return dict(zip(("users", "items"), small, strict=True), units=units, gains=gains)

    @property
    def _weights(self) -> np.ndarray:
        return self.gains * self.units[:, 0] * self.units[:, 1]

    def appeal(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Draws × pairs."""
        return (self.users[:, users] * self._weights[:, None] * self.items[:, items]).sum(2)

    def doubt(self, mean: Product, probed: np.ndarray) -> np.ndarray:
        """Each user's posterior variance of appeal, averaged over some items."""
        items = (self.items[:, probed] * self._weights[:, None]).transpose(0, 2, 1)
        doubts = np.empty(len(mean.users), np.float32)
        for start in range(0, len(mean.users), _PAIRS_PER_BLOCK):
            at = slice(start, start + _PAIRS_PER_BLOCK)
            gaps = self.users[:, at] @ items - mean.users[at] @ mean.items[probed].T
            doubts[at] = np.square(gaps).mean(2).mean(0)
        return doubts


@dataclass(frozen=True, eq=False)
class Folding:
    """What it takes to add a user. The first four have a row for each draw."""

    loading: np.ndarray
    precision: np.ndarray
    cutpoints: np.ndarray
    noise: np.ndarray
    """The variance of a logged row's latent value around its appeal."""
    projection: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    counts: np.ndarray
    features: np.ndarray
    free: np.ndarray
    logged: np.ndarray
    probed: np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior(Adjustable):
    """A user's scores rise with the mean appeal, so ranking needs only one product."""

    mean: Product
    response: Response
    noise: np.ndarray
    """Each user's variance of a label's latent value around its appeal."""
    doubt: np.ndarray
    draws: Draws
    folding: Folding
    reading: Mapping[str, Any]
    """How the log's labels were read."""

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        deviation = np.sqrt(self.noise[users] + self.doubt[users])
        return self.response(self.mean.logits(users, items), deviation)

    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Moved from this scorer's own scores to `around`, which may be a blend's."""
        appeal, reach = self.mean.logits(users, items), np.empty(len(users))
        for start in range(0, len(users), _PAIRS_PER_BLOCK):
            at = slice(start, start + _PAIRS_PER_BLOCK)
            reach[at] = sum(np.square(self.draws.appeal(users[at], items[at]) - appeal[at]))
        # Student's t allows for a variance that comes from a few draws.
        count, deviation = len(self.draws.gains), np.sqrt(self.noise[users])
        reach = stdtrit(count, (1 + _COVERAGE) / 2) * np.sqrt(reach / count)
        shift, bounds = around - self(users, items), self.response.bounds
        low, high = (self.response(appeal + way * reach, deviation) + shift for way in (-1, 1))
        return np.minimum(low.clip(*bounds), around), np.maximum(high.clip(*bounds), around)

    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return logit(self(users, items))

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self, response=replace(self.response, calibration=(slope, intercept)))

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.mean.vectors()

    def ordering(self, items: np.ndarray) -> Ordering:
        return self.mean.ordering(items)

    def ranker(self, items: np.ndarray) -> Ranker:
        return self.mean.ranker(items)

    def grid(self, items: np.ndarray) -> Ranker:
        import torch

        appeal = self.mean.ranker(items)

        def score(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            deviation = torch.from_numpy(np.sqrt(self.noise[users] + self.doubt[users]))
            return self.response(appeal(users, buffer), deviation[:, None], torch.special.ndtr)

        return score

    def stored(self) -> Stored:
        metadata, arrays = self.mean.stored()
        metadata |= {
            "scorer": "posterior",
            "response": asdict(self.response),
            "reading": self.reading,
        }
        return metadata, {
            **storage.grouped("mean", arrays),
            **storage.grouped("draws", vars(self.draws)),
            **storage.grouped("folding", vars(self.folding)),
            "noise": self.noise,
            "doubt": self.doubt,
        }


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Posterior:
    return Posterior(
        product.restored(metadata, storage.under("mean", arrays)),
        Response(**metadata["response"]),
        arrays["noise"],
        arrays["doubt"],
        Draws(**storage.under("draws", arrays)),
        Folding(**storage.under("folding", arrays)),
        metadata["reading"],
    )
