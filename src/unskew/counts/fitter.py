"""What fitting needs to know about a count matrix, and how `auto` weighs its members."""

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
from unskew.counts.data.scale import CountScale, variable_genes
from unskew.counts.data.splits import CountsTraining, hold_out
from unskew.counts.methods.listed import AUTO, CountsAutoSettings, members_for
from unskew.counts.model import CountsModel, CountsRecord
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.stats.blending import blend_weights

_BANDS = 4
"""A scarce gene is best told by other genes, and an abundant one by its own count."""
_ALONE = [[1.0]] * _BANDS


@dataclass(frozen=True)
class Mixture:
    """What `auto` leaves: its members' fits, and their weights in each band of genes."""

    fits: Sequence["CountsFit"]
    bands: list[list[float]]


Imputer: TypeAlias = Coder | Mixture
CountsFit: TypeAlias = Fit[CountsProblem, Imputer]


class CountsFitter(Fitter[CountsProblem, Imputer]):
    def __init__(
        self, training: CountsTraining, scale: CountScale, settings: CountsSettings, job: Job
    ) -> None:
        self.digest, self._settings = training.digest, settings
        self.zeros = settings.zeros or training.zeros
        if training.whole is not None and self.zeros != training.zeros:
            training = hold_out(training.whole, job.seed, self.zeros)
            scale = CountScale.of(training.train)
        self.training, self._scale = training, scale
        self._genes = variable_genes(training.train, settings.genes)
        cells = scale.applied(training.train, self._genes)
        self._problem = CountsProblem(cells, self.zeros, job.seed, job.device)
        self.validation = HeldOutEntries(training, self._genes, self._problem)
        self._final: CountsProblem | None = None

    def problem(
        self, candidate: Candidate[CountsProblem, Imputer], job: Job, final: bool = False
    ) -> CountsProblem:
        """All candidates share it, since it is large."""
        if not final or (whole := self.training.whole) is None:
            return self._problem
        if self._final is None:
            self._scale, self._genes = (
                CountScale.of(whole),
                variable_genes(whole, self._settings.genes),
            )
            cells = self._scale.applied(whole, self._genes)
            self._final = CountsProblem(cells, self.zeros, job.seed, job.device)
        return self._final

    def losses(self, predictor: Imputer, problem: CountsProblem) -> np.ndarray:
        return (self.validation.scores(predictor) - self.validation.targets) ** 2

    def model(self, record: Record, fit: CountsFit) -> CountsModel:
        mixture = fit.predictor if isinstance(fit.predictor, Mixture) else Mixture([fit], _ALONE)
        members, train = [own.candidate for own in mixture.fits], self.training.train
        record = CountsRecord(
            **dict(record),
            layer=train.origin.layer,
            cells=train.origin.cells,
            scale=self._scale,
            zeros=self.zeros,
            members={own.method.name: own.settings.model_dump(mode="json") for own in members},
            bands=mixture.bands,
        )
        blend = blended([own.predictor for own in mixture.fits], mixture.bands, fit.problem)
        return CountsModel(record, train.gene_keys[self._genes], blend)


class HeldOutEntries:
    def __init__(self, training: CountsTraining, genes: np.ndarray, problem: CountsProblem) -> None:
        cases, places = training.cases(genes), np.zeros(len(training.train.genes), int)
        places[genes] = np.arange(len(genes))
        cells, rows = np.unique(cases.cells, return_inverse=True)
        self._cells, self._at = problem.cells.of_cells(cells), (rows, places[cases.genes])
        self._problem, self.targets = problem, cases.targets
        self.own = self._cells.values.toarray()[self._at]
        self.bands = _bands(problem)[self._at[1]]

    def scores(self, coder: Imputer) -> np.ndarray:
        return blended([coder], _ALONE, self._problem)(self._cells)[self._at]


class CountsEnsemble(Ensemble[CountsProblem, Imputer]):
    def __init__(self, fitter: CountsFitter) -> None:
        super().__init__(fitter)
        self._fitter = fitter

    def members(
        self, settings: CountsAutoSettings, job: Job
    ) -> tuple[Sequence[Member[CountsProblem, Imputer]], list[str]]:
        return members_for(self._fitter.problem(AUTO.candidate({}), job), settings), []

    def weigh(self, bags: Sequence[Sequence[CountsFit]]) -> BlendWeights[CountsProblem, Imputer]:
        """After thinning, the cell's own value competes, and has what the members leave of 1."""
        held = self._fitter.validation
        own = self._fitter.training.by == "thinning" and self._fitter.zeros == "measured"
        columns = [*(held.scores(fit.predictor) for (fit,) in bags), *[held.own] * own]
        scores, bands = np.column_stack(columns).astype(np.float64), []
        for band in range(_BANDS):
            rows = held.bands == band if band in held.bands else slice(None)
            weights = blend_weights(scores[rows], held.targets[rows], probabilities=False)
            bands.append(weights[: len(bags)].tolist())
        shares = np.mean(bands, axis=0)
        return BlendWeights(
            shares,
            lambda kept: Mixture([fit for (fit,) in kept], bands),
            len(held.targets),
            {"the cell's own value": 1 - shares.sum()} if own else {},
        )


def blended(
    imputers: Sequence[Imputer], bands: Sequence[Sequence[float]], problem: CountsProblem
) -> BlendedCoders:
    coders = [imputer for imputer in imputers if isinstance(imputer, Coder)]
    weights = np.array(bands, np.float32)[_bands(problem)]
    return BlendedCoders(coders, weights, problem.zeros == "missing")


def _bands(problem: CountsProblem) -> np.ndarray:
    """Each gene's band, by the rank of its mean."""
    ranks = problem.gene_means.argsort(kind="stable").argsort()
    return ranks * _BANDS // len(ranks)
