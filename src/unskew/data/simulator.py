"""A log with a hidden confounder, for which the true probabilities are known.

Each pair has a score s and a hidden h = ±1, and each item a popularity z:

    positive ~ Bernoulli(σ(−1.5 + 1.5 s + h))
    logged   ~ Bernoulli(σ(b + 0.5 s + 0.5 z + confounding · h))

h is drawn per pair, because an embedding would absorb one drawn per user or per item.
"""

import numpy as np
from pydantic import Field
from scipy.special import expit

from unskew.config import Config
from unskew.data.interactions import Interactions, Observations, as_ids
from unskew.data.threshold import Threshold
from unskew.errors import ConfigError

_RANK = 8
_MOST_PAIRS = 50_000_000


class Simulation(Config):
    users: int = Field(943, ge=2)
    items: int = Field(1682, ge=2)
    density: float = Field(0.05, gt=0, lt=1)
    confounding: float = Field(2.0, ge=0, le=10)
    random_rows: int = Field(40_000, ge=3)
    seed: int = Field(0, ge=0)


def simulate(settings: Simulation) -> Observations:
    shape = settings.users, settings.items
    pairs = settings.users * settings.items
    if not settings.random_rows <= pairs <= _MOST_PAIRS:
        raise ConfigError(
            f"The simulator draws every pair, so users × items ({pairs:,}) must lie between "
            f"random_rows ({settings.random_rows:,}) and {_MOST_PAIRS:,}."
        )
    rng = np.random.default_rng(settings.seed)
    score = _scores(rng, *shape)
    hidden = rng.choice([-1.0, 1.0], shape)
    appeal = -1.5 + 1.5 * score
    positive = rng.random(shape) < expit(appeal + hidden)
    exposure = 0.5 * score + 0.5 * rng.normal(size=shape[1]) + settings.confounding * hidden
    # Logistic noise above −b is the Bernoulli draw, so a quantile solves for b exactly.
    exposure += rng.logistic(size=shape)
    logged = np.flatnonzero(exposure > np.quantile(exposure, 1 - settings.density))
    random = np.sort(rng.choice(pairs, settings.random_rows, replace=False))

    def observe(positions: np.ndarray) -> Interactions:
        at = np.unravel_index(positions, shape)
        truth = (expit(appeal[at] - 1) + expit(appeal[at] + 1)) / 2
        labels = positive[at].astype(float)
        return Interactions(as_ids(at[0]), as_ids(at[1]), labels, Threshold("==", 1), truth)

    return Observations(observe(logged), observe(random))


def _scores(rng: np.random.Generator, users: int, items: int) -> np.ndarray:
    score = rng.normal(size=(users, _RANK)) @ rng.normal(size=(_RANK, items)) / np.sqrt(_RANK)
    score += rng.normal(0, 0.7, (users, 1)) + rng.normal(0, 0.7, items)
    return (score - score.mean()) / score.std()
