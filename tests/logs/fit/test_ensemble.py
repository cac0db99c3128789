"""`auto` for recommenders."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from benchmarks.posterior import World, covered
from support.generated import ROLES, confounded, frames
from unskew.core.auto import plan_budget
from unskew.core.model import record_of
from unskew.core.search import Job
from unskew.logs.data.profile import LogProfile
from unskew.logs.fit import ensemble
from unskew.logs.fit.ensemble import LogEnsemble
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.methods.bayes import learner
from unskew.logs.methods.bayes import settings as sizes
from unskew.logs.task import DEBIASING
from unskew.stats.blending import blend_weights

JOB = Job(0, torch.device("cpu"))
AUTO = DEBIASING.find("auto").candidate({})


@pytest.fixture(autouse=True)
def few_sweeps(monkeypatch):
    monkeypatch.setattr(sizes, "_MOST_SWEEPS", 40)


@cache
def training():
    return DEBIASING.hold_out(confounded(), seed=0)


def test_it_is_the_default_says_what_it_chose_and_is_calibrated():
    data = confounded(density=0.15)
    log, random = frames(data)
    model = unskew.fit(log, **ROLES, random=random[::2])
    assert model.method == "auto"
    assert record_of(model).notes[0].startswith("auto weighs bayes ")
    scored = model.predict(random[1::2], interval=True)
    truth = data.random.extras["truth"][1::2]
    assert scored["score"].mean() == pytest.approx(truth.mean(), abs=0.03)
    assert np.polyfit(scored["score"], truth, 1)[0] == pytest.approx(1, abs=0.25)
    assert scored["score"].between(scored["low"], scored["high"], "neither").all()


@pytest.mark.slow
def test_no_member_of_a_comparison_trains_on_validation_rows():
    rows = training().validation
    flipped = replace(training(), validation=replace(rows, labels=1 - rows.labels))
    models = [
        DEBIASING.fit(AUTO, part, LogProfile.of(part.log), JOB) for part in (training(), flipped)
    ]
    pairs = (
        models[0]._parts.scores.users.encode(rows.users),
        models[0]._parts.scores.items.encode(rows.items),
    )
    sound, misled = (
        [member.scorer.logits(*pairs) for member in model._parts.scores.scorer.members]
        for model in models
    )
    # A member of no weight is dropped. Each of the others has a twin, but for its calibration.
    assert len(misled) > 1
    for logits in misled:
        assert np.corrcoef(logits, sound)[0, 1:].max() > 0.9999


def test_a_smaller_budget_drops_members_and_then_sweeps():
    part = training()
    auto = LogEnsemble(LogFitter(part, LogProfile.of(part.log)))

    def plan(budget, job=JOB):
        listed, reasons = auto.members(AUTO.settings.updated({"budget": budget}), job)
        members, _, cuts = plan_budget(listed, auto.folds, budget, job)
        return members, reasons + cuts

    everyone, _ = plan(600)
    first = everyone[0].cost(JOB)
    whole = sum(member.cost(JOB) for member in everyone)
    assert len(plan(1.01 * whole)[0]) == len(everyone) > 2
    assert len(plan(1.01 * whole, replace(JOB, refit=True))[0]) < len(everyone)
    members, notes = plan(1.01 * first)
    assert [member.candidate.label for member in members] == ["bayes"]
    assert any(note.startswith("ease is left out: it needs a budget of") for note in notes)
    (shrink_to_budget,), _ = plan(first / 2)
    assert first / 3 < shrink_to_budget.seconds <= first / 2
    assert "The budget is too small" in plan(1e-3)[1][0]


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    ("weights", "continued"),
    [
        ([0.9, 0.1, 0, 0, 0], [("bayes", 60)]),
        ([0.01, 0.59, 0, 0, 0.4], [("bayes", 40), ("joint bayes", 40)]),
    ],
)
def test_a_sampler_goes_on_from_its_race_as_long_as_its_weight_is_worth(
    monkeypatch, refit, weights, continued
):
    monkeypatch.setattr(sizes, "_MOST_SWEEPS", 150)
    monkeypatch.setattr(ensemble, "blend_weights", lambda *_: np.array(weights))
    runs = {"raced": set(), "continued": []}
    sample = learner.sample_posterior

    def recording(prepared, settings, progress, jointly, start):
        run = "joint bayes" if jointly else "bayes", settings.sweeps
        if start is None:
            runs["raced"].add(run)
        else:
            runs["continued"].append(run)
        return sample(prepared, settings, progress, jointly, start)

    monkeypatch.setattr(learner, "sample_posterior", recording)
    part = training()
    DEBIASING.fit(AUTO, part, LogProfile.of(part.log), replace(JOB, refit=refit))
    assert runs == {"raced": {("bayes", 20), ("joint bayes", 20)}, "continued": continued}


@pytest.mark.parametrize(
    "log",
    [
        pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "label": [3, 3]}),
        pd.DataFrame({"user": "a", "item": ["x", "y", "z"], "label": [0, 1, 0]}),
        pd.DataFrame({"user": ["a", "b", "c"], "item": "x", "label": [0, 1, 0]}),
        pd.DataFrame({"user": range(400), "item": range(400), "label": np.arange(400) * 1e9}),
    ],
    ids=["constant", "one user", "one item", "lone ids"],
)
def test_a_thin_log_gets_bayes_alone(log):
    model = unskew.fit(log, **ROLES)
    assert record_of(model).notes[0] == "auto uses bayes alone."
    assert np.isfinite(model.predict(log, interval=True)[["score", "low", "high"]]).all(axis=None)


@pytest.mark.parametrize("likelihood", ["binary", "ordinal"])
def test_a_blends_intervals_cover_the_truth_where_scores_are_near_a_bound(likelihood):
    world = World.drawn(likelihood, 238, 100, 0.3, seed=10)
    model = world.fit(world.log, "auto")
    assert len(model._parts.scores.scorer.members) > 1
    assert 0.87 < covered(model, world.pairs) < 0.95


def test_a_blend_ranks_new_items_by_the_scores_that_it_gives_them():
    world = World.drawn("ordinal", 80, 60, 0.4, seed=0)
    log = world.log.query("item < 50 and user > 0")
    tables = {"user_features": world.user_features, "item_features": world.item_features}
    model = unskew.fit(log, **ROLES, **tables, goal="liked")
    assert len(model._parts.scores.scorer.members) > 1
    for user, history in (0, None), (0, world.log.query("user == 0 and item < 9")), (1, None):
        logged = (log if history is None else history).index
        others = world.pairs[world.pairs["user"] == user].drop(logged, errors="ignore")
        best = model.predict(others, history=history).nlargest(25, "score")
        top = model.recommend([user], k=25, history=history)
        assert top["score"].tolist() == pytest.approx(best["score"].tolist(), abs=1e-5)


@pytest.mark.parametrize("positive", [None, ">=3"])
def test_a_blend_moves_with_a_trained_users_new_rows(positive):
    world = World.drawn("ordinal", 80, 60, 0.4, seed=0)
    model = unskew.fit(world.log, **ROLES, positive=positive, goal="liked")
    assert len(model._parts.scores.scorer.members) > 1
    rows = world.pairs.drop(world.log.index).query("user < 20")
    row = rows.groupby("user").head(1)
    rest = rows.groupby("user").tail(-1)
    before = model.predict(rest)["score"]
    assert model.predict(rest, history=row)["score"].corr(before) > 0.97
    low, high = (model.predict(row, history=row.assign(label=n))["score"] for n in (0, 4))
    assert (low < high).all()

    history = pd.concat([row, row[:1].assign(user=999)])
    top = model.recommend([3, 999], k=60, history=history, keep_seen=True)
    scored = model.predict(top, history=history, interval=True)
    assert top["score"].tolist() == pytest.approx(scored["score"].tolist(), abs=1e-5)
    assert (top.groupby("user")["score"].diff().dropna() < 1e-5).all()
    assert scored["score"].between(scored["low"], scored["high"]).all()


def test_weights_stay_near_equal_on_a_few_rows_and_follow_many():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.1, 0.9, 5000)
    scores = np.column_stack([truth, truth[::-1]])
    targets = 1.0 * (rng.random(5000) < truth)
    assert 0.3 < blend_weights(scores[:2], targets[:2], True)[0] < 0.7
    assert blend_weights(scores, targets, True)[0] > 0.9
