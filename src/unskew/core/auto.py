"""`auto`: fit as many members as a budget allows, weigh them on held-out rows, and blend them.

Costs are estimated and never timed, so that a seed gives the same model on any machine.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic

import numpy as np
from pydantic import Field, model_validator

from unskew.config import Config
from unskew.core.fitting import Fit, Fitter, fit, train_once
from unskew.core.learner import Trained
from unskew.core.method import Candidate, P, Q, open_settings
from unskew.core.search import Job
from unskew.errors import suggest

_TYPICAL_TRIALS = 4
"""How many trials a search takes from a good first guess."""


class AutoSettings(Config):
    """The settings of `auto`."""

    budget: float = Field(600, gt=0)
    """In seconds of one ordinary core."""

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                raise ValueError(
                    f"unknown setting {key!r}. {suggest(str(key), cls.model_fields)} auto chooses "
                    "the rest itself. To give others, name a method with --method."
                )
        return values


@dataclass(frozen=True)
class Member(Generic[Q, P]):
    """A candidate that `auto` may fit, with its estimated cost."""

    candidate: Candidate[Q, P]
    seconds: float
    """The estimated time of one fit."""
    searched: bool = False
    """Whether its open settings are worth a search. Otherwise they stay at their guesses."""

    def cost(self, job: Job) -> float:
        """Estimate the seconds that it takes to choose the settings, and to make any final fit."""
        if not open_settings(self.candidate.settings):
            n_fits = 1
        elif job.tuning:
            n_fits = job.tuning.trials + 1  # the best trial is trained again
        elif self.searched:
            n_fits = _TYPICAL_TRIALS
        else:
            n_fits = 1
        if job.refit:
            n_fits += 1
        return self.seconds * n_fits


@dataclass(frozen=True, eq=False)
class BlendWeights(Generic[Q, P]):
    """The members' weights, and the function that blends their fits by them."""

    weights: np.ndarray
    """Each member's weight. A member whose weight is zero is dropped, and not fitted again."""
    blend: Callable[[Sequence[Sequence[Fit[Q, P]]]], P]
    """Takes the fits of the members whose weight is not zero."""
    n_rows: int
    """How many held-out rows or values the weights were learnt on."""
    extra_weights: Mapping[str, float] = field(default_factory=dict)
    """The weights of any terms of the blend that are not members."""


class Ensemble(ABC, Generic[Q, P]):
    """What a task tells `auto`: its members, and how their scores are combined."""

    bagged: ClassVar[bool] = False
    """Whether the folds cover all rows between them, so that their fits are the final ones."""

    def __init__(self, fitter: Fitter[Q, P]) -> None:
        self.folds: Sequence[Fitter[Q, P]] = [fitter]
        """Each member is fitted on as many of these as the budget allows."""

    @abstractmethod
    def members(self, settings: Any, job: Job) -> tuple[Sequence[Member[Q, P]], list[str]]:
        """Return the members, most useful first, and why these rows rule out any others."""

    @abstractmethod
    def fit_weights(self, bags: Sequence[Sequence[Fit[Q, P]]]) -> BlendWeights[Q, P]:
        """Learn the weights on validation rows. `bags[m][f]` is member m's fit on fold f."""

    def fit_member(self, member: Member[Q, P], fold: int, job: Job) -> Fit[Q, P]:
        """Fit a member on one fold or, if the job refits, on all rows."""
        job = replace(job, trust_guesses=not member.searched)
        if not open_settings(member.candidate.settings):
            job = replace(job, tuning=None)
        return fit(member.candidate, self.folds[fold], job)

    def skips_blend_of_one(self) -> bool:
        """Whether a lone member's predictor is the whole result, with nothing to weigh."""
        return False

    def final_candidates(self, fits: Sequence[Fit[Q, P]]) -> list[Candidate[Q, P]]:
        """Return what to train in the end, given the first fit of each member that has weight."""
        return [fit.candidate for fit in fits]


def auto(
    candidate: Candidate[Q, P], fitter: Fitter[Q, P], ensemble: Ensemble[Q, P], job: Job
) -> Fit[Q, P]:
    """Fit the members that the budget allows, and return their blend."""
    assert isinstance(candidate.settings, AutoSettings)
    refit = job.refit and not ensemble.bagged
    if ensemble.bagged:
        job = replace(job, tuning=None)  # averaging does a search's work
    offered, exclusions = ensemble.members(candidate.settings, job)
    members, folds, budget_notes = plan_budget(
        offered, ensemble.folds, candidate.settings.budget, replace(job, refit=refit)
    )
    plan_notes = [*exclusions, *budget_notes]

    def fit_member(member: Member[Q, P], fold: int, final: bool, start: Any = None) -> Fit[Q, P]:
        step = member.candidate.label
        if len(folds) > 1:
            step = f"fold {fold + 1} of {len(folds)}, {step}"
        member_job = replace(job, seed=job.seed + fold, refit=final, start=start)
        return ensemble.fit_member(member, fold, member_job.for_step(step))

    if len(members) == 1 and ensemble.skips_blend_of_one():
        only = fit_member(members[0], 0, refit)
        notes = [f"auto uses {only.candidate.label} alone.", *plan_notes, *only.trained.notes]
        return Fit(candidate, only.problem, replace(only.trained, notes=notes))

    bags = [[fit_member(member, fold, False) for fold in range(len(folds))] for member in members]
    trials = []
    if job.tuning:
        # A member with nothing to tune has one trial, which holds only its loss.
        trials = [trial for bag in bags for trial in bag[0].trials if len(trial) > 1]
    weighting = ensemble.fit_weights(bags)
    bags = [bag for bag, weight in zip(bags, weighting.weights, strict=True) if weight]

    if refit:
        candidates = ensemble.final_candidates([bag[0] for bag in bags])
        starts = [bag[0].predictor for bag in bags]
        del bags  # the final fits need their problems' memory
        bags = [
            [fit_member(Member(each, seconds=0), 0, True, starts.pop(0))] for each in candidates
        ]
    elif not ensemble.bagged:
        finals = ensemble.final_candidates([bag[0] for bag in bags])
        bags = [[_continue(bag[0], final, job)] for final, bag in zip(finals, bags, strict=True)]

    first = bags[0][0]
    notes = [_describe_weights(members, weighting, len(folds)), *plan_notes, *first.trained.notes]
    if ensemble.bagged:
        problem = fitter.problem(candidate, job, final=job.refit)
        trained = Trained(weighting.blend(bags), notes=notes)
    else:
        problem = first.problem
        trained = Trained(
            weighting.blend(bags), first.trained.curves, first.trained.best_iteration, notes
        )
    return Fit(candidate, problem, trained, trials)


def plan_budget(
    offered: Sequence[Member[Q, P]], folds: Sequence[Fitter[Q, P]], budget: float, job: Job
) -> tuple[list[Member[Q, P]], Sequence[Fitter[Q, P]], list[str]]:
    """Return the members and the folds that the budget allows, and notes on what it left out.

    The first member's first fold always runs. Further members come before further folds.
    """
    members = [offered[0]]
    notes = []
    spent = offered[0].cost(job)
    for member in offered[1:]:
        needed = spent + member.cost(job)
        if needed > budget:
            # The half second rounds up, so that the budget which is named suffices.
            label = member.candidate.label
            notes.append(f"{label} is left out: it needs a budget of {needed + 0.5:,.0f} s.")
            continue
        _require_member_memory(member.candidate, folds[0], job, needed)
        members.append(member)
        spent = needed

    n_folds = max(1, int(budget / spent))
    if n_folds < len(folds):
        notes.append(f"The budget of {budget:g} s allows {n_folds} of {len(folds)} folds.")
    return members, folds[:n_folds], notes


def _continue(raced: Fit[Q, P], final: Candidate[Q, P], job: Job) -> Fit[Q, P]:
    """Train on from a member's first fit, on the same rows, if it is to end with other settings."""
    if final is raced.candidate:
        return raced
    progress = job.for_step(final.label).progress
    return train_once(final, raced.problem, progress, start=raced.predictor)


def _require_member_memory(
    candidate: Candidate[Q, P], fitter: Fitter[Q, P], job: Job, cost: float
) -> None:
    """Refuse a member that would not fit. Dropping it would make the model depend on the host."""
    problem = fitter.problem(candidate, job)
    remedy = (
        f"Allow the process more memory, set auto's budget below {cost:,.1f} s, which leaves it "
        "out, or choose one method with --method."
    )
    candidate.require_memory(problem, f"auto's member {candidate.label}", remedy)


def _describe_weights(
    members: Sequence[Member[Q, P]], weighting: BlendWeights[Q, P], n_folds: int
) -> str:
    labels = [member.candidate.label for member in members]
    weights = dict(zip(labels, weighting.weights, strict=True)) | dict(weighting.extra_weights)
    listed = ", ".join(f"{label} {weight:.0%}" for label, weight in weights.items())
    if not weighting.n_rows:
        return (
            f"auto weighs {listed}, by default: the budget or the log is too small to learn that."
        )
    sentence = f"auto weighs {listed}, by {weighting.n_rows:,} held-out values."
    if n_folds > 1:
        sentence += f" Each is the mean of {n_folds} fits."
    return sentence
