"""Fit the members, weigh them on validation rows that none trained on, and blend them."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.data.interactions import as_ids
from unskew.data.observations import Kind
from unskew.data.profile import Profile
from unskew.data.splits import Training
from unskew.data.vocabulary import UNKNOWN
from unskew.models.auto.plan import AutoSettings, planned
from unskew.models.method import Arm
from unskew.models.pairs.fitting import fit_arm, with_guesses
from unskew.models.pairs.model import PairModel
from unskew.models.pairs.problem import Problem
from unskew.models.scorers import Adjustable
from unskew.models.scorers.blend import Blend, Member
from unskew.models.searching import Job, open_settings
from unskew.progress import prefixed
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import platt

_LEAST_WEIGHT = 0.03
"""A member with less is not worth its time and space."""
_WORTH_OF_BAYES = 200
"""In calibrating another member, the probabilities of `bayes` count as this many rows."""

_Calibration = tuple[float, float] | None


def fit_auto(arm: Arm, training: Training, profile: Profile, job: Job) -> PairModel:
    started, rows = time.perf_counter(), training.validation
    assert isinstance(arm.settings, AutoSettings)
    problem = Problem(
        training.log, training.random, rows, profile, job.seed, job.device, training.context
    )
    candidates = list(arm.method.learner(problem, arm.settings))
    arms, reasons = planned(candidates, problem, arm.settings.budget, job)

    def fit(member: Arm, refit: bool) -> PairModel:
        tuning = job.tuning if open_settings(member.settings) else None
        member = member if tuning else with_guesses(member, problem)
        watch = prefixed(job.progress, member.label)
        own = replace(job, refit=refit, tuning=tuning, progress=watch)
        return fit_arm(member, training, profile, own)

    if len(arms) == 1:
        model = first = fit(arms[0], job.refit)
        choice, trials = "auto uses bayes alone.", []
    else:
        models = [fit(member, refit=False) for member in arms]
        trials = [trial for model in models for trial in model._record.trials if len(trial) > 1]
        weights, calibrations = _weighed(models, training)
        kept = [n for n, weight in enumerate(weights) if weight]
        settled = [arms[n].method.arm(models[n].settings, arms[n].label) for n in kept]
        models = [] if job.refit else [models[n] for n in kept]
        models = models or [fit(member, refit=True) for member in settled]
        first, model = models[0], _blend(models, weights[kept], [calibrations[n] for n in kept])
        shares = (f"{member.label} {w:.0%}" for member, w in zip(arms, weights, strict=True))
        choice = f"auto weighs {', '.join(shares)}, by {len(rows):,} held-out rows."
    model._record = first._record.model_copy(
        update={
            "method": arm.method.name,
            "label": arm.label,
            "settings": arm.settings.model_dump(mode="json"),
            "trials": trials,
            "notes": [choice, *reasons, *first._record.notes],
            "seconds": time.perf_counter() - started,
        }
    )
    return model


def _weighed(models: list[PairModel], training: Training) -> tuple[np.ndarray, list[_Calibration]]:
    rows = training.validation
    sampled = training.context.kind is Kind.POSITIVES and not training.random
    columns: list[np.ndarray] = []
    calibrations: list[_Calibration] = []
    for model in models:
        pairs = model._users.encode(rows.users), model._items.encode(rows.items)
        scorer, calibration = _adjusted(model, None), None
        # bayes calibrates itself, unless its negatives were sampled.
        if rows.positive and (columns or sampled):
            trust = _WORTH_OF_BAYES / (_WORTH_OF_BAYES + len(rows)) if columns else 0
            targets = (1 - trust) * rows.targets + trust * (columns[0] if columns else 0)
            calibration = platt(scorer.logits(*pairs), targets)
        columns.append(_adjusted(model, calibration)(*pairs))
        calibrations.append(calibration)
    # On a pair that is also logged, a member would gain weight by remembering its label.
    fresh = ~pd.Series(rows.pair_keys()).isin(training.log.pair_keys()).to_numpy()
    fresh |= not fresh.any()
    scores, probabilities = np.column_stack(columns)[fresh], rows.positive is not None
    weights = blend_weights(scores, rows.targets[fresh], probabilities)
    # bayes always stays, for intervals and new users.
    weights[1:] *= weights[1:] >= _LEAST_WEIGHT
    return weights / weights.sum(), calibrations


def _adjusted(model: PairModel, calibration: _Calibration) -> Adjustable:
    assert isinstance(model._scorer, Adjustable)
    return model._scorer.calibrated(*calibration) if calibration else model._scorer


def _blend(
    models: list[PairModel], weights: np.ndarray, calibrations: list[_Calibration]
) -> PairModel:
    first = models[0]
    users, items = as_ids(first._users.ids), as_ids(first._items.ids)
    members = [
        Member(
            _adjusted(model, calibration),
            float(weight),
            np.append(model._users.encode(users), np.int32(UNKNOWN)),
            np.append(model._items.encode(items), np.int32(UNKNOWN)),
        )
        for model, weight, calibration in zip(models, weights, calibrations, strict=True)
    ]
    scorer = Blend(members, first._trained) if len(members) > 1 else members[0].scorer
    return PairModel(first._record, first._users, first._items, scorer, first._seen, {})
