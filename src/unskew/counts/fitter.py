"""The fitter of count matrices: it selects and scales the genes, and builds the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unskew.core.fitting import Fit, Fitter, train_once
from unskew.core.method import Candidate
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.counts.blend import BlendedCoders
from unskew.counts.coders import Coder
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import CountScale, variable_genes
from unskew.counts.data.splits import CountsTraining, hold_out
from unskew.counts.gain import Gain
from unskew.counts.model import CountsModel, CountsRecord
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.counts.validation import Validation


@dataclass(frozen=True)
class Mixture:
    """The result of `auto`: its members' fits, and their weights."""

    fits: Sequence["CountsFit"]
    weights: np.ndarray
    """(modelled genes, members)"""
    keeps_outliers: bool = False


Imputer: TypeAlias = Coder | Mixture
CountsFit: TypeAlias = Fit[CountsProblem, Imputer]


class CountsFitter(Fitter[CountsProblem, Imputer]):
    """One training part, on the scale and with the genes that models work on."""

    def __init__(
        self, training: CountsTraining, scale: CountScale, settings: CountsSettings, job: Job
    ) -> None:
        self.digest = training.digest
        self.zeros = settings.zeros or training.zeros
        if training.full is not None and self.zeros != training.zeros:
            # Hold out again, in the way that tests this rule for zeros.
            training = hold_out(training.full, job.seed, self.zeros)
            scale = CountScale.of(training.train)
        self.training = training
        self.genes = variable_genes(training.train, settings.genes)
        """The positions of the genes of the latest problem."""
        self._settings = settings
        self._scale = scale
        self._job = job

        self._problem = self._problem_of(training.train, job)
        self._final_problem: CountsProblem | None = None
        self.validation = Validation(training, self.genes, self._problem.cells)
        self.chosen: Imputer | None = None
        """The imputer that was chosen on the validation part, before any final fit."""

    @property
    def is_thinned(self) -> bool:
        """Whether the validation part is a second measurement of every training value."""
        return self.training.by == "thinning" and self.zeros == "measured"

    def problem(
        self, candidate: Candidate[CountsProblem, Imputer], job: Job, final: bool = False
    ) -> CountsProblem:
        """Return the training problem. All candidates share it, since it is large."""
        counts = self.training.full
        if not final or counts is None:
            return self._problem
        if self._final_problem is None:
            self._scale = CountScale.of(counts)
            self.genes = variable_genes(counts, self._settings.genes)
            self._final_problem = self._problem_of(counts, job)
        return self._final_problem

    def _problem_of(self, counts: Counts, job: Job) -> CountsProblem:
        cells = self._scale.transform(counts, self.genes)
        return CountsProblem(cells, self.zeros, job.seed, job.device_for(cells.values.nnz))

    def blend(self, imputer: Imputer, threshold: float = 0) -> BlendedCoders:
        """Return what computes an imputer's estimates."""
        keeps_non_zeros = self.zeros == "missing"
        if isinstance(imputer, Coder):
            weights = np.full((len(imputer.bias), 1), imputer.weight_alone, np.float32)
            return BlendedCoders([imputer], weights, keeps_non_zeros, threshold)
        coders = [fit.predictor for fit in imputer.fits if isinstance(fit.predictor, Coder)]
        weights = imputer.weights.astype(np.float32)
        return BlendedCoders(coders, weights, keeps_non_zeros, threshold, imputer.keeps_outliers)

    def losses(self, predictor: Imputer, problem: CountsProblem) -> np.ndarray:
        return (self.validation.scores(self.blend(predictor)) - self.validation.targets) ** 2

    def fit_postprocessor(self, selected: CountsFit, job: Job) -> Callable[[Imputer], Imputer]:
        if self.chosen is None:  # `auto` puts its blend in the place of its first member
            self.chosen = selected.predictor
        return super().fit_postprocessor(selected, job)

    def model(self, record: Record, fit: CountsFit) -> CountsModel:
        members: Sequence[CountsFit] = [fit]
        if isinstance(fit.predictor, Mixture):
            members = fit.predictor.fits
        train = self.training.train
        record = CountsRecord(
            **dict(record),
            layer=train.origin.layer,
            cells=train.origin.cells,
            scale=self._scale,
            zeros=self.zeros,
            members={
                member.candidate.method.name: member.candidate.settings.model_dump(mode="json")
                for member in members
            },
            gain=self._gain(fit),
        )
        blend = self.blend(fit.predictor, self._settings.threshold)
        return CountsModel(record, train.gene_keys[self.genes], blend)

    def _gain(self, fit: CountsFit) -> Gain | None:
        """Measure a final fit's method against no imputation. An experiment has a test part."""
        if not (self.is_thinned and self._job.refit):
            return None
        imputer = self.chosen
        if imputer is None:  # it had nothing to search, and so went straight to all the counts
            imputer = train_once(fit.candidate, self._problem, self._job.progress).predictor
        return self.validation.gain(self.blend(imputer, self._settings.threshold))
