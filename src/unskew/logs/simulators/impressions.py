"""Ranked impressions whose relevance, examination and propensities are all known.

    P(click) = slot^−decay · σ(bias + quality[item] + taste[user, item] + effect[context, item])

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
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles

_RANK = 4
_DEVICES = np.array(["desktop", "phone", "tablet"])
_HOURS = 24
_MOST_PAIRS = 5_000_000


class ImpressionSimulation(Config):
    """The settings of the simulator of ranked impressions."""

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
    """The ground truth of one simulation, from which any number of logs can be drawn."""

    settings: ImpressionSimulation
    logits: np.ndarray
    """The (users, items) logits of relevance, before context."""
    context_effects: np.ndarray
    """The (devices, hours, items) effects of context on those logits."""
    relative_ranks: np.ndarray
    """Where the ranker puts each item for each user, from 0 (first) to 1."""

    @classmethod
    def of(cls, settings: ImpressionSimulation) -> "World":
        n_users = settings.users
        n_items = settings.items
        if n_users * n_items > _MOST_PAIRS:
            raise ConfigError(f"The simulator holds every pair. Keep them to {_MOST_PAIRS:,}.")
        rng = np.random.default_rng(settings.seed)
        quality, taste = _draw_preferences(n_users, n_items, rng)
        quality_noise, taste_noise = _draw_preferences(n_users, n_items, rng)

        # The ranker sees the truth through noise, with a correlation of `skill`.
        noise_scale = np.sqrt(1 - settings.skill**2)
        shared_score = settings.skill * quality + noise_scale * quality_noise
        personal_score = settings.skill * taste + noise_scale * taste_noise
        score = (
            np.sqrt(1 - settings.personal) * shared_score
            + np.sqrt(settings.personal) * personal_score
        )
        relative_ranks = ((-score).argsort(1).argsort(1) + 0.5) / n_items

        logits = 0.8 * (quality + taste)
        intercept = brentq(lambda b: expit(logits + b).mean() - settings.relevance, -30, 30)

        # Each item has a daily cycle with a phase of its own, and an effect of each device.
        angles = 2 * np.pi * (np.arange(_HOURS)[:, None] / _HOURS + rng.random(n_items))
        effects = rng.normal(size=(len(_DEVICES), 1, n_items)) + np.sin(angles)
        return cls(settings, logits + intercept, settings.context * effects, relative_ranks)

    @property
    def examination(self) -> np.ndarray:
        return np.arange(1.0, self.settings.slots + 1) ** -self.settings.decay

    @cached_property
    def relevance(self) -> np.ndarray:
        """The (users, items) probabilities of a click in the best slot, averaged over contexts."""
        effects = self.context_effects.reshape(-1, self.settings.items)
        if not self.settings.context:  # they are all zero
            effects = effects[:1]
        return np.divide(sum(expit(self.logits + effect) for effect in effects), len(effects))

    def propensities(self, slot: int) -> np.ndarray:
        """Return the (users, items) probabilities of being shown in a slot, counted from 0."""
        settings = self.settings
        distance = np.abs(self.relative_ranks - slot / settings.slots) / settings.spread
        explored = settings.exploration / settings.items
        return (1 - settings.exploration) * softmax(-distance, axis=1) + explored

    def impressions(self, requests: int, seed: int, at_random: bool = False) -> pd.DataFrame:
        """Draw a row for each slot of each request. `truth` is the row's probability of a click."""
        world = self
        if at_random:
            world = replace(self, settings=self.settings.updated({"exploration": 1}))
        rng = np.random.default_rng([seed, at_random])
        n_users, n_items = self.logits.shape
        users = rng.integers(n_users, size=requests)
        devices = rng.integers(len(_DEVICES), size=requests)
        hours = rng.integers(_HOURS, size=requests)

        frames = []
        for slot, examination in enumerate(self.examination):
            # Each user's propensities sum to 1, so user u spans u to u + 1 of the running total.
            propensities = world.propensities(slot)
            cells = np.searchsorted(propensities.cumsum(), users + rng.random(requests))
            items = (cells - users * n_items).clip(0, n_items - 1)
            logits = self.logits[users, items] + self.context_effects[devices, hours, items]
            truth = examination * expit(logits)
            columns = {
                "user": users,
                "item": items,
                "position": slot + 1,
                "device": pd.Categorical.from_codes(devices, _DEVICES),
                "hour": hours,
                "propensity": propensities[users, items].clip(max=1),
                "click": (rng.random(requests) < truth).astype(int),
                "truth": truth,
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def simulate_impressions(settings: ImpressionSimulation) -> Observations:
    """Draw a log, and any random rows, and read them as a user's files are read."""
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


def _draw_preferences(
    n_users: int, n_items: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each item's quality and a low-rank (users, items) taste, both of variance 1."""
    taste = rng.normal(size=(n_users, _RANK)) @ rng.normal(size=(_RANK, n_items))
    quality = rng.normal(size=n_items)
    return quality, taste / np.sqrt(_RANK)
