"""The scorer of `bayes`: each pair's mean latent score, and a few draws for its uncertainty.

The fields of these classes are stored under their names.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import logit, ndtr, stdtrit

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.scorers import product
from unskew.logs.scorers.base import CalibratableScorer, Ordering, Ranker
from unskew.logs.scorers.product import FactorScorer

if TYPE_CHECKING:
    from torch import Tensor

_COVERAGE = 0.9
_BLOCK_SIZE = 1 << 14


@dataclass(frozen=True)
class Response:
    """The expected target for a latent score s whose latent value has the given deviation.

    score = floor + slope · s + Σ step · Φ((s − cutpoint) / deviation), clipped to the bounds
    """

    cutpoints: Sequence[float]
    steps: Sequence[float]
    floor: float
    slope: float
    bounds: Sequence[float]
    calibration: Sequence[float] | None = None
    """A slope and an intercept to apply to the logit of that score."""

    def __call__(self, latent_score: Any, deviation: Any, cdf: Any = ndtr) -> Any:
        """Take arrays, or tensors together with PyTorch's `cdf` of the standard normal."""
        score = self.floor + self.slope * latent_score
        for cutpoint, step in zip(self.cutpoints, self.steps, strict=True):
            score += step * cdf((latent_score - cutpoint) / deviation)
        score = score.clip(*self.bounds)
        if not self.calibration:
            return score
        # σ(slope · logit(score) + intercept), in operators that arrays and tensors share.
        slope, intercept = self.calibration
        odds_against = math.exp(-intercept) * (1 / score - 1) ** slope
        return (1 / (1 + odds_against)).clip(*self.bounds)


@dataclass(frozen=True, eq=False)
class Draws:
    """A few whole draws, in each of which latent score = Σ_columns gain · user · item."""

    users: np.ndarray
    """Quantised to int8, of shape draws × users × columns."""
    items: np.ndarray
    units: np.ndarray
    """The value of a quantised 1, of shape draws × 2 sides × columns."""
    gains: np.ndarray
    """Of shape draws × columns."""

    def __len__(self) -> int:
        return len(self.gains)

    @staticmethod
    def quantise(users: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
        """Return one draw's entry of `users`, `items` and `units`."""
        units = np.stack([np.abs(vectors).max(0).clip(1e-12) / 127 for vectors in (users, items)])
        return {
            "users": np.rint(users / units[0]).astype(np.int8),
            "items": np.rint(items / units[1]).astype(np.int8),
            "units": units,
        }

    @property
    def _column_weights(self) -> np.ndarray:
        return (self.gains * self.units[:, 0] * self.units[:, 1])[:, None]

    def latent_scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the pairs' latent scores, of shape draws × pairs."""
        return (self.users[:, users] * self._column_weights * self.items[:, items]).sum(2)

    def user_variances(self, mean: FactorScorer, items: np.ndarray) -> np.ndarray:
        """Return each user's posterior variance of the latent score, averaged over these items."""
        item_draws = (self.items[:, items] * self._column_weights).transpose(0, 2, 1)
        variances = np.empty(len(mean.users), np.float32)
        for start in range(0, len(mean.users), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            deviations = self.users[:, block] @ item_draws - mean.users[block] @ mean.items[items].T
            variances[block] = np.square(deviations).mean(2).mean(0)
        return variances


@dataclass(frozen=True, eq=False)
class FoldInState:
    """What `fold_in` needs to add a user. The first four fields have an entry for each draw."""

    loading: np.ndarray
    """The coefficients from a user's covariates to the prior mean of their vector."""
    precision: np.ndarray
    """The prior precision matrix of the sampled columns."""
    cutpoints: np.ndarray
    """The cutpoints of the log's labels."""
    noise: np.ndarray
    """The variance of a logged row's latent value around its latent score."""
    projection: np.ndarray
    """This and the next three are the fields of the users' `CovariateEncoder`."""
    centre: np.ndarray
    scale: np.ndarray
    counts: np.ndarray
    features: np.ndarray
    """The components of each user's features."""
    free: np.ndarray
    """The indices of the sampled columns of a user's vector."""
    logged: np.ndarray
    """Whether each column enters the latent score of a logged row."""
    probed: np.ndarray
    """The items over which a user's posterior variance is averaged."""


@dataclass(frozen=True, eq=False)
class Posterior(CalibratableScorer):
    """Scores a pair by the posterior predictive mean of its target.

    A user's scores rise with the mean latent score, so ranking needs only one matrix product.
    """

    mean: FactorScorer
    """The posterior mean of the latent scores."""
    response: Response
    noise: np.ndarray
    """Each user's variance of a latent value around its latent score."""
    doubt: np.ndarray
    """Each user's posterior variance of the latent score."""
    draws: Draws
    folding: FoldInState
    reading: Mapping[str, Any]
    """The fields of the log's `ResponseScale`, and the number of `negatives` for each row."""

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.response(self.mean.logits(users, items), self._predictive_deviations(users))

    def _predictive_deviations(self, users: np.ndarray) -> np.ndarray:
        return np.sqrt(self.noise[users] + self.doubt[users])

    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return 90% credible intervals, stretched as far as a blend's scores `around` differ.

        Moving them would lose coverage: near 0 and 1 an interval is narrower than the shift.
        """
        latent_scores = self.mean.logits(users, items)
        squared_deviations = np.empty(len(users))
        for start in range(0, len(users), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            drawn = self.draws.latent_scores(users[block], items[block])
            squared_deviations[block] = sum(np.square(drawn - latent_scores[block]))
        # Student's t allows for a variance that comes from a few draws.
        n_draws = len(self.draws)
        half_widths = stdtrit(n_draws, (1 + _COVERAGE) / 2) * np.sqrt(squared_deviations / n_draws)

        noise_deviations = np.sqrt(self.noise[users])
        shifts = around - self(users, items)
        low = self.response(latent_scores - half_widths, noise_deviations)
        high = self.response(latent_scores + half_widths, noise_deviations)
        low = low + np.minimum(shifts, 0)
        high = high + np.maximum(shifts, 0)
        bounds = self.response.bounds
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

    def grid_scorer(self, items: np.ndarray) -> Ranker:
        import torch

        latent_scores = self.mean.ranker(items)  # exact, since the mean has no user offsets

        def score(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            deviations = torch.from_numpy(self._predictive_deviations(users))[:, None]
            return self.response(latent_scores(users, buffer), deviations, torch.special.ndtr)

        return score

    def stored(self) -> Stored:
        metadata, mean_arrays = self.mean.stored()
        metadata |= {
            "scorer": "posterior",
            "response": asdict(self.response),
            "reading": self.reading,
        }
        return metadata, {
            **storage.prefix_group("mean", mean_arrays),
            **storage.prefix_group("draws", vars(self.draws)),
            **storage.prefix_group("folding", vars(self.folding)),
            "noise": self.noise,
            "doubt": self.doubt,
        }


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Posterior:
    return Posterior(
        mean=product.restored(metadata, storage.select_group("mean", arrays)),
        response=Response(**metadata["response"]),
        noise=arrays["noise"],
        doubt=arrays["doubt"],
        draws=Draws(**storage.select_group("draws", arrays)),
        folding=FoldInState(**storage.select_group("folding", arrays)),
        reading=metadata["reading"],
    )
