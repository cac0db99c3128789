"""A chain that starts from an earlier fit."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import unskew
from benchmarks.posterior import CUTPOINTS, World, covered
from support.generated import ROLES
from unskew.kernels import arrays
from unskew.logs.methods.bayes.learner import BayesLearner
from unskew.logs.methods.learner import IndexedScorer


@cache
def world_of(likelihood):
    return World.drawn(likelihood, 200, 100, 0.3, seed=0)


@pytest.fixture
def fit_from(monkeypatch, tmp_path):
    """Fit a world's whole log, from a model as it is loaded from disk."""

    def fit(earlier, world, sweeps):
        earlier.save(tmp_path / "earlier")
        scores = unskew.load(tmp_path / "earlier")._parts.scores
        train = BayesLearner.train

        def train_from_start(learner, *arguments):
            learner.start_from(IndexedScorer(scores.scorer, scores.users, scores.items))
            return train(learner, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(BayesLearner, "train", train_from_start)
            return world.fit(world.log, sweeps=sweeps)

    return fit


def error(model, world):
    return np.mean((model.predict(world.pairs)["score"] - world.pairs["truth"]) ** 2)


@pytest.mark.parametrize("likelihood", CUTPOINTS)
def test_a_start_with_other_ids_saves_the_burn_in_and_keeps_the_coverage(fit_from, likelihood):
    world = world_of(likelihood)
    earlier = world.fit(world.log.query("user >= 15 and item >= 8"), sweeps=60)
    cold = world.fit(world.log, sweeps=10)
    warm = fit_from(earlier, world, 10)
    settled = world.fit(world.log, sweeps=150)
    assert error(warm, world) < error(cold, world)
    assert error(warm, world) < 1.3 * error(settled, world)
    assert 0.86 < covered(fit_from(earlier, world, 40), world.pairs) < 0.94


def test_the_batched_backend_takes_a_start_too(fit_from, monkeypatch):
    world = world_of("ordinal")
    earlier = world.fit(world.log.query("user >= 15"), sweeps=30)
    expected = error(fit_from(earlier, world, 10), world)
    monkeypatch.setattr(arrays, "tensor_device", lambda _: torch.device("cpu"))
    assert error(fit_from(earlier, world, 10), world) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("unlike", ["rank", "likelihood", "features", "ids", "method"])
def test_a_start_that_does_not_suit_changes_nothing(fit_from, unlike):
    world = world_of("ordinal")
    log = world.log
    if unlike == "rank":
        earlier = world.fit(log, sweeps=10, rank=2)
    elif unlike == "likelihood":
        earlier = world.fit(log, sweeps=10, likelihood="gaussian")
    elif unlike == "features":
        earlier = unskew.fit(log, **ROLES, method="bayes", settings={"sweeps": 10})
    elif unlike == "ids":
        few_users = replace(world, user_features=world.user_features[:60])
        earlier = few_users.fit(log.query("user < 60"), sweeps=10)
    else:
        earlier = unskew.fit(log, **ROLES, method="offsets", settings={"penalty": 3, "epochs": 2})
    assert error(fit_from(earlier, world, 10), world) == error(world.fit(log, sweeps=10), world)
