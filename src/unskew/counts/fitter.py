"""The fitter of count matrices, and the ensemble with which `auto` weighs its members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unskew.core.auto import BlendWeights, Ensemble, Member
from unskew.core.fitting import Fit, Fitter
from unskew.core.method import Candidate
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.counts.coders import BlendedCoders, Coder
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import CountScale, variable_genes
from unskew.counts.data.splits import CountsTraining, hold_out
from unskew.counts.methods.listed import AUTO, CountsAutoSettings, members_for
from unskew.counts.model import CountsModel, CountsRecord
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.stats.blending import blend_weights

_BANDS = 4
"""Genes are weighted in this many bands of expression. A scarce gene is best estimated from other
genes, and an abundant one from its own count.
"""
_SINGLE_MEMBER_WEIGHTS = [[1.0]] * _BANDS


@dataclass(frozen=True)
class Mixture:
    """The result of `auto`: its members' fits, and their weights in each band of genes."""

    fits: Sequence["CountsFit"]
    bands: list[list[float]]


Imputer: TypeAlias = Coder | Mixture
CountsFit: TypeAlias = Fit[CountsProblem, Imputer]


class CountsFitter(Fitter[CountsProblem, Imputer]):
    """Selects and scales the genes to model, scores held-out entries, and builds the model."""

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
        self._settings = settings
        self._scale = scale
        self._genes = variable_genes(training.train, settings.genes)

        self._problem = self._problem_of(training.train, job)
        self._final_problem: CountsProblem | None = None
        self.validation = ValidationEntries(training, self._genes, self._problem)

    def problem(
        self, candidate: Candidate[CountsProblem, Imputer], job: Job, final: bool = False
    ) -> CountsProblem:
        """Return the training problem. All candidates share it, since it is large."""
        counts = self.training.full
        if not final or counts is None:
            return self._problem
        if self._final_problem is None:
            self._scale = CountScale.of(counts)
            self._genes = variable_genes(counts, self._settings.genes)
            self._final_problem = self._problem_of(counts, job)
        return self._final_problem

    def _problem_of(self, counts: Counts, job: Job) -> CountsProblem:
        cells = self._scale.transform(counts, self._genes)
        return CountsProblem(cells, self.zeros, job.seed, job.device_for(cells.values.nnz))

    def losses(self, predictor: Imputer, problem: CountsProblem) -> np.ndarray:
        return (self.validation.scores(predictor) - self.validation.targets) ** 2

    def model(self, record: Record, fit: CountsFit) -> CountsModel:
        if isinstance(fit.predictor, Mixture):
            mixture = fit.predictor
        else:
            mixture = Mixture([fit], _SINGLE_MEMBER_WEIGHTS)
        train = self.training.train
        candidates = [member.candidate for member in mixture.fits]
        record = CountsRecord(
            **dict(record),
            layer=train.origin.layer,
            cells=train.origin.cells,
            scale=self._scale,
            zeros=self.zeros,
            members={
                candidate.method.name: candidate.settings.model_dump(mode="json")
                for candidate in candidates
            },
            bands=mixture.bands,
        )
        blend = blend_coders(
            [member.predictor for member in mixture.fits], mixture.bands, fit.problem
        )
        return CountsModel(record, train.gene_keys[self._genes], blend)


class ValidationEntries:
    """The held-out entries of the modelled genes, and an imputer's scores for them."""

    def __init__(self, training: CountsTraining, genes: np.ndarray, problem: CountsProblem) -> None:
        cases = training.cases(genes)
        column_of_gene = np.zeros(len(training.train.genes), int)
        column_of_gene[genes] = np.arange(len(genes))
        cells, self._rows = np.unique(cases.cells, return_inverse=True)
        self._columns = column_of_gene[cases.genes]
        self._cells = problem.cells.take_cells(cells)
        self._problem = problem

        self.targets = cases.targets
        self.observed = self._cells.values.toarray()[self._rows, self._columns]
        self.bands = _bands(problem)[self._columns]

    def scores(self, coder: Imputer) -> np.ndarray:
        blend = blend_coders([coder], _SINGLE_MEMBER_WEIGHTS, self._problem)
        return blend(self._cells)[self._rows, self._columns]


class CountsEnsemble(Ensemble[CountsProblem, Imputer]):
    """Blends the members of `auto`, with separate weights for each band of genes."""

    def __init__(self, fitter: CountsFitter) -> None:
        super().__init__(fitter)
        self._fitter = fitter

    def members(
        self, settings: CountsAutoSettings, job: Job
    ) -> tuple[Sequence[Member[CountsProblem, Imputer]], list[str]]:
        return members_for(self._fitter.problem(AUTO.candidate({}), job), settings), []

    def fit_weights(
        self, bags: Sequence[Sequence[CountsFit]]
    ) -> BlendWeights[CountsProblem, Imputer]:
        """Fit the weights. After thinning, the observed value is a further member."""
        fitter = self._fitter
        validation = fitter.validation
        columns = [validation.scores(fit.predictor) for (fit,) in bags]
        blends_observed = fitter.training.by == "thinning" and fitter.zeros == "measured"
        if blends_observed:
            columns.append(validation.observed)
        scores = np.column_stack(columns).astype(np.float64)

        bands = []
        for band in range(_BANDS):
            rows = validation.bands == band
            if not rows.any():  # with few genes a band may have no entries, and then all count
                rows = slice(None)
            weights = blend_weights(scores[rows], validation.targets[rows], probabilities=False)
            bands.append(weights[: len(bags)].tolist())

        shares = np.mean(bands, axis=0)
        other_shares = {}
        if blends_observed:
            other_shares["the cell's own value"] = 1 - shares.sum()
        return BlendWeights(
            shares,
            lambda final_bags: Mixture([fit for (fit,) in final_bags], bands),
            len(validation.targets),
            other_shares,
        )


def blend_coders(
    imputers: Sequence[Imputer], bands: Sequence[Sequence[float]], problem: CountsProblem
) -> BlendedCoders:
    """Combine coders, given their weights in each band of genes."""
    coders = [imputer for imputer in imputers if isinstance(imputer, Coder)]
    weights = np.array(bands, np.float32)[_bands(problem)]
    return BlendedCoders(coders, weights, problem.zeros == "missing")


def _bands(problem: CountsProblem) -> np.ndarray:
    """Return each gene's band, by the rank of its mean."""
    ranks = problem.gene_means.argsort(kind="stable").argsort()
    return ranks * _BANDS // len(ranks)
