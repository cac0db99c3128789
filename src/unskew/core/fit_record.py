"""Fit one candidate, `auto` or any other, and build the Record of that fit."""

import time
from collections.abc import Callable
from dataclasses import replace

from unskew.core.auto import Ensemble, auto
from unskew.core.fitting import Fit, Fitter, fit
from unskew.core.method import Candidate, P, Q
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.core.search_memory import MemberSettings


def fit_and_record(
    task: str,
    candidate: Candidate[Q, P],
    fitter: Fitter[Q, P],
    make_ensemble: Callable[[], Ensemble[Q, P]],
    job: Job,
) -> tuple[Record, Fit[Q, P]]:
    """Fit a candidate of the named task. `make_ensemble` is called only for `auto`."""
    started = time.perf_counter()
    member_settings: MemberSettings = {}
    if candidate.method.learner:
        fitted = fit(candidate, fitter, job)
    else:
        # A blend is no start for any one of its members.
        job = replace(job, start=None, memory=replace(job.memory, chosen=member_settings))
        fitted = auto(candidate, fitter, make_ensemble(), job)

    record = Record(
        method=candidate.method.name,
        label=candidate.label,
        task=task,
        settings=fitted.candidate.settings.model_dump(mode="json"),
        seed=job.seed,
        data_digest=fitter.digest,
        curves=fitted.trained.curves,
        trials=fitted.trials,
        member_settings=member_settings,
        seconds=time.perf_counter() - started,
        kept=fitted.trained.best_iteration,
        notes=fitted.trained.notes,
    )
    return record, fitted
