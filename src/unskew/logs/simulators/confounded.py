"""A log with a hidden confounder, for which the true probabilities are known.

Each pair has a score s and a hidden h = ±1, and each item a popularity z:

    positive ~ Bernoulli(σ(−1.5 + 1.5 s + h))
    logged   ~ Bernoulli(σ(b + 0.5 s + 0.5 z + c · h))

    c = confounding + confounding_slope · z + confounding_by_item · a + confounding_by_user · u

h is drawn per pair, because an embedding would absorb one drawn per user or per item. A constant c
mostly raises the log's level. Where c varies, with z or with an item's a or a user's u (all
standard normal), the log also puts items and users in the wrong order.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from unskew.config import Config
from unskew.errors import ConfigError
from unskew.io.ids import as_ids
from unskew.io.threshold import IS_ONE
from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, LogMetadata, Observations

_RANK = 8
_MOST_PAIRS = 50_000_000


class Simulation(Config):
    users: int = Field(943, ge=2)
    items: int = Field(1682, ge=2)
    density: float = Field(0.05, gt=0, lt=1)
    """The share of pairs that are logged."""
    confounding: float = Field(2.0, ge=0, le=10)
    """How far the hidden cause moves the log-odds of exposure, on average."""
    confounding_slope: float = Field(0.0, ge=-10, le=10)
    """How much that grows with a standard deviation of an item's popularity."""
    confounding_by_item: float = Field(0.0, ge=0, le=10)
    """Its standard deviation between items."""
    confounding_by_user: float = Field(0.0, ge=0, le=10)
    """Its standard deviation between users."""
    random_rows: int = Field(40_000, ge=3)
    features: int = Field(0, ge=0, le=1000)
    """How many noisy views of its tastes each user and item has."""
    propensities: bool = False
    """Whether the log records its nominal propensities: the true ones, averaged over h."""
    repeat_labels: bool = True
    """Whether a pair has the same label in the log and the sample, which rewards remembering it."""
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
    tastes = rng.normal(size=(shape[0], _RANK)), rng.normal(size=(_RANK, shape[1])).T
    score = tastes[0] @ tastes[1].T / np.sqrt(_RANK)
    score += rng.normal(0, 0.7, (shape[0], 1)) + rng.normal(0, 0.7, shape[1])
    score = (score - score.mean()) / score.std()
    hidden = rng.choice([-1.0, 1.0], shape)
    positive = rng.random(shape) < expit(-1.5 + 1.5 * score + hidden)
    popularity = rng.normal(size=shape[1])
    strength = _strength(settings, popularity)
    # Logistic noise above −b is the Bernoulli draw, so a quantile solves for b exactly.
    exposure = 0.5 * score + 0.5 * popularity + strength * hidden + rng.logistic(size=shape)
    b = -np.quantile(exposure, 1 - settings.density)
    random = np.sort(rng.choice(pairs, settings.random_rows, replace=False))

    def observe(positions: np.ndarray, with_propensities: bool) -> Interactions:
        user, item = at = np.unravel_index(positions, shape)
        extras = {"truth": _over_hidden(-1.5 + 1.5 * score[at], 1.0)}
        if with_propensities:
            visible = b + 0.5 * score[at] + 0.5 * popularity[item]
            extras["propensity"] = _over_hidden(visible, strength[at])
        return Interactions(as_ids(user), as_ids(item), positive[at].astype(float), IS_ONE, extras)

    features = [_views(side, settings.features, rng) for side in tastes]
    log = observe(np.flatnonzero(exposure > -b), settings.propensities)
    sample = observe(random, False)
    if not settings.repeat_labels:
        sample = replace(sample, labels=1.0 * (rng.random(len(sample)) < sample.extras["truth"]))
    return Observations(log, sample, LogMetadata(Feedback.CLICKS, features[0], features[1]))


def _strength(settings: Simulation, popularity: np.ndarray) -> np.ndarray:
    """c for each pair. It has its own stream of numbers, so the rest of a seed's world stays."""
    rng = np.random.default_rng([settings.seed, 1])
    of_items = settings.confounding + settings.confounding_slope * popularity
    of_items += rng.normal(0, settings.confounding_by_item, settings.items)
    return of_items + rng.normal(0, settings.confounding_by_user, (settings.users, 1))


def _over_hidden(logits: np.ndarray, effect: np.ndarray | float) -> np.ndarray:
    return (expit(logits - effect) + expit(logits + effect)) / 2


def _views(tastes: np.ndarray, count: int, rng: np.random.Generator) -> Features | None:
    if not count:
        return None
    views = tastes @ rng.normal(size=(_RANK, count)) / np.sqrt(_RANK)
    views += rng.normal(0, 0.5, views.shape)
    return Features.encode(as_ids(np.arange(len(tastes))), pd.DataFrame(views))
