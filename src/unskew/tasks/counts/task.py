"""How count matrices are split, fitted and scored."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unskew.data import count_splits
from unskew.data.count_scale import Scale, variable_genes
from unskew.data.count_splits import SCORED_GENES, CountsSplit, CountsTraining
from unskew.data.counts import Counts
from unskew.data.shares import Shares
from unskew.models.counts.fitting import fit_arm
from unskew.models.counts.methods import METHODS
from unskew.models.counts.model import CountsModel
from unskew.models.method import Arm
from unskew.models.searching import Job
from unskew.stats.metrics import RMSE, Metric
from unskew.tasks.counts.evidence import CountsEvidence, gather
from unskew.tasks.task import Task

if TYPE_CHECKING:
    from unskew.tasks.comparison import Comparison
    from unskew.tasks.experiment import Experiment

_CELLS_FOR_ONE_SPLIT = 2000
"""With more, one split is steady enough, and further ones are slow."""


class Imputation(Task):
    unit = "cells"
    profile_type = Scale
    template = "counts.html"

    def plan(self, data: Counts) -> dict[str, Any]:
        """Thinning where there are counts to thin, since it scores zeros too."""
        thirds = {"by": "thinning", "validation": 0.3333, "test": 0.3333}
        return super().plan(data) | {
            "split": thirds if data.kind == "counts" else {"validation": 0.05, "test": 0.1},
            "seeds": 3 if len(data) < _CELLS_FOR_ONE_SPLIT else 1,
        }

    def split(self, data: Counts, shares: Shares, seed: int) -> CountsSplit:
        return count_splits.split(data, shares, seed)

    def hold_out(self, data: Counts, seed: int) -> CountsTraining:
        return count_splits.hold_out(data, seed)

    def profile(self, training: CountsTraining) -> Scale:
        return Scale.of(training.train)

    def fit(self, arm: Arm, training: CountsTraining, profile: Scale, job: Job) -> CountsModel:
        return fit_arm(arm, training, profile, job)

    def held_out(self, split: CountsSplit) -> pd.DataFrame:
        """`unit` and `gene` are positions. `unimputed` is the training value, on the same scale."""
        train, frames = split.training.train, []
        genes, scale = variable_genes(train, SCORED_GENES), Scale.of(train)
        for part, source in ("validation", split.training), ("test", split):
            cases = source.cases(genes)
            own = scale.logs(
                train.values[cases.cells, cases.genes], scale.factors(train)[cases.cells]
            )
            columns = {"unit": cases.cells, "gene": cases.genes, "target": cases.targets}
            key = cases.cells.astype(np.int64) * len(train.genes) + cases.genes
            frames.append(pd.DataFrame(columns).assign(part=part, key=key, unimputed=own))
        return pd.concat(frames, ignore_index=True)

    def scores(self, model: CountsModel, split: CountsSplit, held_out: pd.DataFrame) -> np.ndarray:
        """What `unskew impute` would write, so a gene that is not modelled passes through."""
        train = split.training.train
        cells, rows = np.unique(held_out["unit"], return_inverse=True)
        columns = model.genes.get_indexer(train.gene_keys)[held_out["gene"]]
        estimates = model.blend(model.inputs(train.of_cells(cells)))[rows, columns]
        return np.where(columns >= 0, estimates, held_out["unimputed"]).astype(np.float64)

    def metrics(self, experiment: "Experiment") -> dict[str, Metric]:
        return {RMSE.name: RMSE}

    def usual_metrics(self, experiment: "Experiment", split: CountsSplit) -> list[Metric]:
        return [RMSE]

    def evidence(
        self,
        experiment: "Experiment",
        split: CountsSplit,
        models: Mapping[str, CountsModel],
        predictions: pd.DataFrame,
        comparison: "Comparison",
    ) -> CountsEvidence:
        return gather(experiment, split, models, predictions)


COUNTS: Task = Imputation(
    "counts",
    "the data is a count matrix, given with --counts",
    METHODS,
    ("auto",),
    tuple(method.name for method in METHODS),
)
