"""Fit an imputer: choose each member's penalty and their weights on validation entries."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unskew.config import Config
from unskew.data.count_scale import Scale, variable_genes
from unskew.data.count_splits import CountsTraining, hold_out
from unskew.data.counts import Counts
from unskew.models.counts.coders import Blend, Coder
from unskew.models.counts.methods import METHODS, AutoSettings, members_of
from unskew.models.counts.model import CountsModel, CountsRecord
from unskew.models.counts.problem import CountsSettings, Curves, Learner, Problem
from unskew.models.method import Arm, Method
from unskew.models.searching import Job, Trials, search
from unskew.progress import Progress, prefixed
from unskew.stats.blending import blend_weights
from unskew.training.cpu import tuned_cpu

_BANDS = 4
"""A scarce gene is best told by other genes, and an abundant one by its own count."""


@dataclass(frozen=True)
class _Trained:
    settings: Config
    coder: Coder
    curves: Curves
    scores: np.ndarray


class _Validation:
    def __init__(self, training: CountsTraining, genes: np.ndarray, problem: Problem) -> None:
        cases, places = training.cases(genes), np.zeros(len(training.train.genes), int)
        places[genes] = np.arange(len(genes))
        cells, rows = np.unique(cases.cells, return_inverse=True)
        self._cells, self._at = problem.cells.of_cells(cells), (rows, places[cases.genes])
        self._problem, self.targets = problem, cases.targets
        self.own = self._cells.values.toarray()[self._at]
        self.bands = _bands(problem)[self._at[1]]

    def scores(self, coder: Coder) -> np.ndarray:
        return _blend([coder], [[1]] * _BANDS, self._problem)(self._cells)[self._at]


def fit_arm(arm: Arm, training: CountsTraining, scale: Scale, job: Job) -> CountsModel:
    started, settings, digest = time.perf_counter(), arm.settings, training.digest
    assert isinstance(settings, CountsSettings)
    zeros, whole = settings.zeros or training.zeros, training.whole
    if whole is not None and zeros != training.zeros:
        training = hold_out(whole, job.seed, zeros)
        scale = Scale.of(training.train)

    def problem_of(counts: Counts, scale: Scale) -> tuple[np.ndarray, Problem]:
        genes = variable_genes(counts, settings.genes)
        return genes, Problem(scale.applied(counts, genes), zeros, job.seed, job.device)

    genes, problem = problem_of(training.train, scale)
    validation, wanted = _Validation(training, genes, problem), members_of(arm)
    budget = settings.budget if isinstance(settings, AutoSettings) else math.inf
    found: dict[str, _Trained] = {}
    for member in wanted:
        if not found or time.perf_counter() - started < budget / 2:
            name = member.method.name
            watched = job if member is arm else replace(job, progress=prefixed(job.progress, name))
            found[name], trials = _search(member, problem, validation, digest, watched)
    members = {name: trained.settings.model_dump(mode="json") for name, trained in found.items()}
    bands, notes, last = [[1.0]] * _BANDS, [], [*found.values()][-1]
    if isinstance(settings, AutoSettings):
        own = training.by == "thinning" and zeros == "measured"
        bands = _weights([trained.scores for trained in found.values()], validation, own)
        notes = _notes(list(found), bands, [m.method.name for m in wanted[len(found) :]])
        last, trials = replace(last, settings=settings, curves={}), []
    if job.refit and whole is not None:
        scale = Scale.of(whole)
        genes, problem = problem_of(whole, scale)
        blend = refitted(members, bands, problem, prefixed(job.progress, "final fit"))
    else:
        blend = _blend([trained.coder for trained in found.values()], bands, problem)
    record = CountsRecord(
        method=arm.method.name,
        label=arm.label,
        task=Counts.task,
        settings=last.settings.model_dump(mode="json"),
        seed=job.seed,
        data_digest=digest,
        curves=last.curves,
        trials=trials,
        seconds=time.perf_counter() - started,
        notes=notes,
        layer=training.train.origin.layer,
        cells=training.train.origin.cells,
        scale=scale,
        zeros=zeros,
        members=members,
        bands=bands,
    )
    return CountsModel(record, training.train.gene_keys[genes], blend)


def refitted(
    members: Mapping[str, Mapping[str, Any]],
    bands: Sequence[Sequence[float]],
    problem: Problem,
    progress: Progress,
) -> Blend:
    """The same settings and weights, trained on other values."""
    methods, coders = {method.name: method for method in METHODS}, []
    for name, values in members.items():
        method = methods[name]
        settings = method.settings.parse(values, f"Settings of {name}")
        with tuned_cpu(method.bytes_needed(problem, settings)):
            learner = _learner(method, settings, problem)
            coders.append(learner.attempt(settings, prefixed(progress, name))[0])
    return _blend(coders, bands, problem)


def _learner(method: Method, settings: Config, problem: Problem) -> Learner:
    job = "{} on {:,} cells and {:,} genes".format(method.name, *problem.shape)
    return method.start(problem, settings, job)


def _search(
    arm: Arm, problem: Problem, validation: _Validation, digest: str, job: Job
) -> tuple[_Trained, Trials]:
    learner = _learner(arm.method, arm.settings, problem)

    def attempt(settings: Config, progress: Progress) -> tuple[_Trained, np.ndarray]:
        coder, curves = learner.attempt(settings, progress)
        scores = validation.scores(coder)
        return _Trained(settings, coder, curves, scores), (scores - validation.targets) ** 2

    with tuned_cpu(arm.method.bytes_needed(problem, arm.settings)):
        return search(arm, learner.guesses(), attempt, digest, job)


def _bands(problem: Problem) -> np.ndarray:
    """Each gene's band, by the rank of its mean."""
    ranks = problem.gene_means.argsort(kind="stable").argsort()
    return ranks * _BANDS // len(ranks)


def _blend(coders: list[Coder], bands: Sequence[Sequence[float]], problem: Problem) -> Blend:
    return Blend(coders, np.array(bands, np.float32)[_bands(problem)], problem.zeros == "missing")


def _weights(scores: list[np.ndarray], validation: _Validation, own: bool) -> list[list[float]]:
    """With `own`, the cell's own value competes, and has what the members leave of 1."""
    columns = np.column_stack([*scores, validation.own] if own else scores).astype(np.float64)
    bands = (validation.bands == band for band in range(_BANDS))
    rows = (band if band.any() else slice(None) for band in bands)
    weights = (blend_weights(columns[at], validation.targets[at], False) for at in rows)
    return [weight[: len(scores)].tolist() for weight in weights]


def _notes(names: list[str], bands: list[list[float]], skipped: list[str]) -> list[str]:
    shares = dict(zip(names, np.mean(bands, axis=0), strict=True))
    shares["the cell's own value"] = 1 - sum(shares.values())
    parts = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.005)
    left_out = [f"Its budget left no time for {', '.join(skipped)}."] if skipped else []
    return [f"Averaged over the genes, its blend is {parts}.", *left_out]
