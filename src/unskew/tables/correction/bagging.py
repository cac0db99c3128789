"""Blend some members over five folds, so that every row also gets a score as an unseen case."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unskew.core.auto import Member
from unskew.core.fitting import fit
from unskew.core.search import Job
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.ensemble import PanelEnsemble
from unskew.tables.methods.listed import quick_members
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem


class Base(NamedTuple):
    """A model before its correction."""

    predictor: Predictor
    profile: PanelProfile
    held_out: np.ndarray
    """Its scores of the random rows, each by a fit that had not seen the row's case."""


def bagged(
    rows: Panel,
    sample: Panel,
    job: Job,
    members: Sequence[Member[PanelProblem, Predictor]] | None = None,
) -> Base:
    """Fit the members, by default the quick ones. `rows` may share cases with `sample`."""
    profile = PanelProfile.of(rows)
    ensemble = PanelEnsemble(rows, profile, job.seed)
    bags = []
    for member in members or quick_members(profile):
        bag = []
        for number, fold in enumerate(ensemble.folds):
            step = job.for_step(f"fold {number + 1}, {member.candidate.label}")
            step = replace(step, seed=job.seed + number, refit=False, tuning=None)
            step = replace(step, trust_guesses=not member.searched)
            bag.append(fit(member.candidate, fold, step))
        bags.append(bag)

    weighting = ensemble.fit_weights(bags)
    bags = [bag for bag, weight in zip(bags, weighting.weights, strict=True) if weight]
    predictor = weighting.blend(bags)
    held_out = predictor(sample.values)
    for fits in zip(*bags, strict=True):
        assert fits[0].problem.validation
        left_out = sample.shares_group_with(fits[0].problem.validation)
        if left_out.any():
            of_fold = weighting.blend([[fitted] for fitted in fits])
            held_out[left_out] = of_fold(sample.values[left_out])
    return Base(predictor, profile, held_out)
