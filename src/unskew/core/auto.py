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
from unskew.core.fitting import Fit, Fitter, fit
from unskew.core.learner import Trained
from unskew.core.method import Candidate, P, Q, open_settings
from unskew.core.search import Job
from unskew.errors import suggest
from unskew.training.hardware import require_memory

_USUAL_TRIALS = 4
"""What a search from a good guess takes."""


class AutoSettings(Config):
    budget: float = Field(600, gt=0)
    """In seconds of one ordinary core."""

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values.keys() - cls.model_fields if isinstance(values, Mapping) else ():
            raise ValueError(
                f"unknown setting {key!r}. {suggest(str(key), cls.model_fields)} auto chooses the "
                "rest itself. To give others, name a method with --method."
            )
        return values


@dataclass(frozen=True)
class Member(Generic[Q, P]):
    candidate: Candidate[Q, P]
    seconds: float
    """For one fit."""
    searched: bool = False
    """Whether its open settings are worth a search. Otherwise they stay at their guesses."""

    def cost(self, job: Job) -> float:
        """Of choosing its settings, and of any final fit."""
        trials = job.tuning.trials + 1 if job.tuning else _USUAL_TRIALS if self.searched else 1
        return self.seconds * (
            (trials if open_settings(self.candidate.settings) else 1) + job.refit
        )


@dataclass(frozen=True, eq=False)
class BlendWeights(Generic[Q, P]):
    weights: np.ndarray
    """Each member's share. One with none is dropped, and not fitted again."""
    blend: Callable[[Sequence[Sequence[Fit[Q, P]]]], P]
    """Takes the fits of the members that have a share."""
    rows: int
    """How many held-out rows or values decided."""
    others: Mapping[str, float] = field(default_factory=dict)
    """The shares of what is no member."""


class Ensemble(ABC, Generic[Q, P]):
    """What a task tells `auto`: its members, and how their scores add up."""

    bagged: ClassVar[bool] = False
    """Whether the folds cover all rows between them, so that their fits are the final ones."""

    def __init__(self, fitter: Fitter[Q, P]) -> None:
        self.folds: Sequence[Fitter[Q, P]] = [fitter]
        """Each member is fitted on every one that the budget allows."""

    @abstractmethod
    def members(self, settings: Any, job: Job) -> tuple[Sequence[Member[Q, P]], list[str]]:
        """The most useful first, and the reasons for any that these rows rule out."""

    @abstractmethod
    def weigh(self, bags: Sequence[Sequence[Fit[Q, P]]]) -> BlendWeights[Q, P]:
        """`bags` has each member's fit on each fold. None has trained on its validation rows."""

    def stands_alone(self) -> bool:
        """Whether a lone member's predictor is the whole result, with nothing to weigh."""
        return False


def auto(
    candidate: Candidate[Q, P], fitter: Fitter[Q, P], ensemble: Ensemble[Q, P], job: Job
) -> Fit[Q, P]:
    assert isinstance(candidate.settings, AutoSettings)
    refit = job.refit and not ensemble.bagged
    job = replace(job, tuning=None) if ensemble.bagged else job  # averaging does a search's work
    listed, reasons = ensemble.members(candidate.settings, job)
    members, folds, cuts = planned(
        listed, ensemble.folds, candidate.settings.budget, replace(job, refit=refit)
    )

    def fitted(member: Member[Q, P], fold: int, refit: bool) -> Fit[Q, P]:
        step = f"fold {fold + 1} of {len(folds)}, " * (len(folds) > 1) + member.candidate.label
        own = replace(job, seed=job.seed + fold, refit=refit, trust_guesses=not member.searched)
        if not open_settings(member.candidate.settings):
            own = replace(own, tuning=None)
        return fit(member.candidate, folds[fold], own.within(step))

    if len(members) == 1 and ensemble.stands_alone():
        only = fitted(members[0], 0, refit)
        notes = [f"auto uses {only.candidate.label} alone.", *reasons, *cuts, *only.trained.notes]
        return Fit(candidate, only.problem, replace(only.trained, notes=notes))
    bags = [[fitted(member, fold, False) for fold in range(len(folds))] for member in members]
    trials = [t for bag in bags for t in bag[0].trials if job.tuning and len(t) > 1]
    weighing = ensemble.weigh(bags)
    notes = [_in_words(members, weighing, len(folds)), *reasons, *cuts]
    bags = [bag for bag, weight in zip(bags, weighing.weights, strict=True) if weight]
    if refit:
        settled = [Member(bag[0].candidate, 0) for bag in bags]
        del bags  # the final fits need their memory
        bags = [[fitted(member, 0, True)] for member in settled]
    first = bags[0][0]
    problem = fitter.problem(candidate, job, job.refit) if ensemble.bagged else first.problem
    curves, kept = ({}, None) if ensemble.bagged else (first.trained.curves, first.trained.kept)
    blend = Trained(weighing.blend(bags), curves, kept, notes + first.trained.notes)
    return Fit(candidate, problem, blend, trials)


def planned(
    listed: Sequence[Member[Q, P]], folds: Sequence[Fitter[Q, P]], budget: float, job: Job
) -> tuple[list[Member[Q, P]], Sequence[Fitter[Q, P]], list[str]]:
    """The members and folds that fit in the budget, and what was left out and why.

    The first member's first fold always runs. Further members come before further folds.
    """
    members, notes, spent = [listed[0]], [], listed[0].cost(job)
    for member in listed[1:]:
        needed = spent + member.cost(job)
        if needed > budget:
            label = member.candidate.label
            notes.append(f"{label} is left out: it needs a budget of {needed + 0.5:,.0f} s.")
            continue
        _require_room(member.candidate, folds[0], job, needed)
        members.append(member)
        spent = needed
    if (affordable := max(1, int(budget / spent))) < len(folds):
        notes.append(f"The budget of {budget:g} s allows {affordable} of {len(folds)} folds.")
    return members, folds[:affordable], notes


def _require_room(candidate: Candidate[Q, P], fitter: Fitter[Q, P], job: Job, cost: float) -> None:
    """Leaving the member out would make the model depend on the machine."""
    needed = candidate.bytes_needed(fitter.problem(candidate, job))
    remedy = (
        f"Allow the process more memory, set auto's budget below {cost:,.1f} s, which leaves it "
        "out, or choose one method with --method."
    )
    require_memory(needed, job.device, f"auto's member {candidate.label}", remedy)


def _in_words(members: Sequence[Member[Q, P]], weighing: BlendWeights[Q, P], folds: int) -> str:
    labels = [member.candidate.label for member in members]
    shares = dict(zip(labels, weighing.weights, strict=True)) | dict(weighing.others)
    listed = ", ".join(f"{label} {share:.0%}" for label, share in shares.items())
    bagged = f" Each is the mean of {folds} fits." * (folds > 1)
    return f"auto weighs {listed}, by {weighing.rows:,} held-out values.{bagged}"
