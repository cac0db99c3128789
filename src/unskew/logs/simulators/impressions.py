"""Ranked impressions whose relevance, examination and propensities are all known.

    P(click) = slot^−decay · σ(level + quality[item] + taste[user, item] + mood[context, item])

The ranker orders each user's items by a score that is only partly right. Each slot then draws its
item on its own, from around its place in that order, so its propensity is exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.optimize import brentq
from scipy.special import expit, softmax

from unskew.config import Config
from unskew.errors import ConfigError
from unskew.logs.data.observations import Observations
from unskew.logs.readers.log_file import LogRoles, read_own

_RANK = 4
_DEVICES = np.array(["desktop", "phone", "tablet"])
_HOURS = 24
_MOST_PAIRS = 5_000_000


class ImpressionSimulation(Config):
    users: int = Field(1000, ge=2)
    items: int = Field(60, ge=2)
    requests: int = Field(20_000, ge=10)
    random_requests: int = Field(0, ge=0)
    """How many more requests get items at random."""
    slots: int = Field(5, ge=1, le=100)
    decay: float = Field(1.0, ge=0, le=5)
    relevance: float = Field(0.2, gt=0, lt=1)
    """The chance that an average item is clicked in the best slot."""
    skill: float = Field(0.3, ge=-1, le=1)
    """The correlation of the ranker's score with the truth."""
    personal: float = Field(0.0, ge=0, le=1)
    """The share of the ranker's score that differs between users."""
    spread: float = Field(0.1, gt=0)
    """How far from its place a slot draws, as a share of the items."""
    exploration: float = Field(0.05, ge=0, le=1)
    context: float = Field(0.0, ge=0, le=10)
    """How strongly a request's device and hour change relevance."""
    seed: int = Field(0, ge=0)


@dataclass(frozen=True, eq=False)
class World:
    settings: ImpressionSimulation
    logits: np.ndarray
    """Users × items, before context."""
    moods: np.ndarray
    """Devices × hours × items."""
    places: np.ndarray
    """Where the ranker puts each item for each user, from 0 (first) to 1."""

    @classmethod
    def of(cls, settings: ImpressionSimulation) -> "World":
        users, items = settings.users, settings.items
        if users * items > _MOST_PAIRS:
            raise ConfigError(f"The simulator holds every pair. Keep them to {_MOST_PAIRS:,}.")
        rng = np.random.default_rng(settings.seed)

        def opinion() -> tuple[np.ndarray, np.ndarray]:
            tastes = rng.normal(size=(users, _RANK)) @ rng.normal(size=(_RANK, items))
            return rng.normal(size=items), tastes / np.sqrt(_RANK)

        truth, whim = opinion(), opinion()
        shared, own = (
            settings.skill * right + np.sqrt(1 - settings.skill**2) * wrong
            for right, wrong in zip(truth, whim, strict=True)
        )
        score = np.sqrt(1 - settings.personal) * shared + np.sqrt(settings.personal) * own
        places = ((-score).argsort(1).argsort(1) + 0.5) / items
        logits = 0.8 * (truth[0] + truth[1])
        level = brentq(lambda b: expit(logits + b).mean() - settings.relevance, -30, 30)
        angles = 2 * np.pi * (np.arange(_HOURS)[:, None] / _HOURS + rng.random(items))
        moods = rng.normal(size=(len(_DEVICES), 1, items)) + np.sin(angles)
        return cls(settings, logits + level, settings.context * moods, places)

    @property
    def examination(self) -> np.ndarray:
        return np.arange(1.0, self.settings.slots + 1) ** -self.settings.decay

    @cached_property
    def relevance(self) -> np.ndarray:
        """Users × items, averaged over contexts."""
        moods = self.moods.reshape(-1, self.settings.items)[: None if self.settings.context else 1]
        return np.divide(sum(expit(self.logits + mood) for mood in moods), len(moods))

    def propensities(self, slot: int) -> np.ndarray:
        """Users × items, for a slot that counts from 0."""
        settings = self.settings
        distance = np.abs(self.places - slot / settings.slots) / settings.spread
        explored = settings.exploration / settings.items
        return (1 - settings.exploration) * softmax(-distance, axis=1) + explored

    def impressions(self, requests: int, seed: int, at_random: bool = False) -> pd.DataFrame:
        """A row for each slot of each request. `truth` is its chance of a click."""
        world = self
        if at_random:
            world = replace(self, settings=self.settings.updated({"exploration": 1}))
        rng, (_, items) = np.random.default_rng([seed, at_random]), self.logits.shape
        users = rng.integers(len(self.logits), size=requests)
        devices, hours = (rng.integers(count, size=requests) for count in (len(_DEVICES), _HOURS))
        slots = []
        for slot, looked in enumerate(self.examination):
            chances = world.propensities(slot)
            drawn = np.searchsorted(chances.cumsum(), users + rng.random(requests)) - users * items
            item = drawn.clip(0, items - 1)
            truth = looked * expit(self.logits[users, item] + self.moods[devices, hours, item])
            columns = {
                "user": users,
                "item": item,
                "position": slot + 1,
                "device": pd.Categorical.from_codes(devices, _DEVICES),
                "hour": hours,
                "propensity": chances[users, item].clip(max=1),
                "click": (rng.random(requests) < truth).astype(int),
                "truth": truth,
            }
            slots.append(pd.DataFrame(columns))
        return pd.concat(slots).sort_index(kind="stable").reset_index(drop=True)


def simulate_impressions(settings: ImpressionSimulation) -> Observations:
    world = World.of(settings)
    log = world.impressions(settings.requests, settings.seed)
    random = None
    if settings.random_requests:
        random = world.impressions(settings.random_requests, settings.seed, at_random=True)
    roles = LogRoles(
        user="user",
        item="item",
        label="click",
        propensity="propensity",
        position="position",
        context=["device", "hour"] if settings.context else [],
    )
    return read_own(log, roles, random)[0]
