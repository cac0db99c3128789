"""What `auto` will fit in its budget. Costs are estimated and not timed, so a seed repeats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field, model_validator

from unskew.config import Config
from unskew.errors import suggest
from unskew.models.bayes.costs import seconds_needed
from unskew.models.bayes.learner import sizes_of
from unskew.models.bayes.settings import BayesSettings
from unskew.models.method import Arm
from unskew.models.pairs.problem import Problem
from unskew.models.searching import Job, open_settings
from unskew.training.hardware import free_bytes

_FEWEST_TO_WEIGH = 20
_FEWEST_ROWS_PER_ID = 2
_FEWEST_SWEEPS, _ENOUGH_SWEEPS = 10, 30
_LEAN = {"rank": 6, "components": 8}


class AutoSettings(Config):
    budget: float = Field(600, gt=0)
    """In seconds of one ordinary core."""

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values.keys() - cls.model_fields if isinstance(values, Mapping) else ():
            raise ValueError(
                f"unknown setting {key!r}. {suggest(str(key), cls.model_fields)} auto chooses the "
                "rest itself. To give others, name a method, as in --method bayes, "
                "--method res-ips-plus or --method autorec-item-sn."
            )
        return values


@dataclass(frozen=True)
class Candidate:
    arm: Arm
    seconds: float
    """For one fit."""


def sampled(arm: Arm, problem: Problem, **changes: int) -> Candidate:
    """A `bayes` arm, with its cost."""
    settings = arm.settings.updated(changes)
    assert isinstance(settings, BayesSettings)
    set_up, sweep = seconds_needed(problem, settings)
    sweeps = sizes_of(problem, settings).sweeps
    arm = replace(arm, settings=settings.updated({"sweeps": sweeps}))
    return Candidate(arm, set_up + sweeps * sweep)


def planned(
    candidates: Sequence[Candidate], problem: Problem, budget: float, job: Job
) -> tuple[list[Arm], list[str]]:
    """The members, of which `bayes` is the first, and the reasons for what is left out."""
    first, *others = candidates
    if first.seconds > budget:
        return _hurried(first.arm, problem, budget)
    if len(problem.validation or ()) < _FEWEST_TO_WEIGH:
        return [first.arm], ["Too few rows are held out to weigh other methods."]
    if len(problem.log) < _FEWEST_ROWS_PER_ID * min(problem.shape):
        return [first.arm], ["Users and items have too few rows for other methods to learn from."]

    # Members are fitted once to be weighed, and perhaps again on all rows.
    arms, notes, spent = [first.arm], [], first.seconds * (1 + job.refit)
    for candidate in others:
        arm = candidate.arm
        fits = job.tuning.trials + 1 if job.tuning and open_settings(arm.settings) else 1
        needed = spent + candidate.seconds * (fits + job.refit)
        if needed > budget:
            notes.append(f"{arm.label} is left out: it needs a budget of {needed + 0.5:,.0f} s.")
        elif arm.method.bytes_needed(problem, arm.settings) > free_bytes(job.device) / 2:
            notes.append(f"{arm.label} is left out: too little memory is free.")
        else:
            arms, spent = [*arms, arm], needed
    return arms, notes


def _hurried(arm: Arm, problem: Problem, budget: float) -> tuple[list[Arm], list[str]]:
    """Fewer sweeps, and a smaller model if they would be too few."""
    for changes in ({}, _LEAN):
        settings = arm.settings.updated(changes)
        assert isinstance(settings, BayesSettings)
        set_up, sweep = seconds_needed(problem, settings)
        sweeps = min(int((budget - set_up) / sweep), sizes_of(problem, settings).sweeps)
        if sweeps >= _ENOUGH_SWEEPS:
            break
    note = f"The budget of {budget:g} s allows {sweeps} sweeps, and no other method."
    if sweeps < _FEWEST_SWEEPS:
        sweeps = _FEWEST_SWEEPS
        note = (
            f"The budget is too small: the least fit takes about {set_up + sweeps * sweep:.2g} s."
        )
    return [replace(arm, settings=settings.updated({"sweeps": sweeps}))], [note]
