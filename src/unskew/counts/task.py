"""How count matrices are split, fitted and scored."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.audit import Audit
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.fit_record import fit_and_record
from unskew.core.reader import ImputeRequest
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.core.task import AnyCandidate, Task
from unskew.counts.data import splits
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import CountScale
from unskew.counts.data.splits import CountsSplit, CountsTraining
from unskew.counts.diagnostics.comparison import counts_diagnostics
from unskew.counts.diagnostics.sparsity_audit import audit_imputer, can_audit
from unskew.counts.ensemble import CountsEnsemble
from unskew.counts.fitter import CountsFitter
from unskew.counts.imputing.impute import Fitting, impute_counts
from unskew.counts.methods.listed import METHODS
from unskew.counts.model import CountsModel
from unskew.counts.problem import CountsSettings
from unskew.results.imputed import Imputed
from unskew.stats.metrics import RMSE, Metric

_ENTRIES_FOR_ONE_SPLIT = 2_000_000
"""With more cells × genes, one split is steady enough, and further ones are slow."""


class Imputation(Task[Counts, CountsSplit, CountsTraining, CountsModel]):
    """The task of imputing a count matrix."""

    unit = "cells"
    profile_type = CountScale
    template = "counts/report.html"
    audit_options = "layer", "cells"

    def plan(self, data: Counts) -> dict[str, Any]:
        """Plan a split by thinning if there are counts to thin, and else by hiding entries."""
        split: dict[str, Any] = {"by": "entries", "validation": 0.05, "test": 0.1}
        if data.kind == "counts":
            split = {"by": "thinning", "validation": 0.3333, "test": 0.3333}
        seeds = 3 if len(data) * len(data.genes) < _ENTRIES_FOR_ONE_SPLIT else 1
        return super().plan(data) | {"split": split, "seeds": seeds}

    def split(self, data: Counts, shares: SplitConfig, seed: int) -> CountsSplit:
        return splits.split(data, shares, seed)

    def hold_out(self, data: Counts, seed: int) -> CountsTraining:
        return splits.hold_out(data, seed)

    def profile(self, training: CountsTraining) -> CountScale:
        return CountScale.of(training.train)

    def fit(
        self, candidate: AnyCandidate, training: CountsTraining, profile: CountScale, job: Job
    ) -> CountsModel:
        assert isinstance(candidate.settings, CountsSettings)
        fitter = CountsFitter(training, profile, candidate.settings, job)
        make_ensemble = partial(CountsEnsemble, fitter)
        return fitter.model(*fit_and_record(self.name, candidate, fitter, make_ensemble, job))

    def impute(self, data: Any, roles: Mapping[str, Any], request: ImputeRequest) -> Imputed:
        """Impute with the request's model, or with one that is fitted on these counts."""
        job = Job.final(request.seed, request.device, request.progress)
        model: CountsModel | Fitting
        if request.model is None:
            candidate = self.configure(self.method(request.method), request.settings)
            assert isinstance(candidate.settings, CountsSettings)
            model = Fitting(partial(self.fit_all, candidate, job=job), candidate.settings.genes)
        else:
            assert isinstance(request.model, CountsModel)
            model = request.model
        layer, cells, batch = map(roles.get, ("layer", "cells", "batch"))
        summary = impute_counts(
            data, request.out, model, layer, cells, job.progress, batch, request.guard
        )
        return Imputed(summary.pop("imputed", None), None, summary)

    def held_out(self, split: CountsSplit) -> pd.DataFrame:
        """List the held-out entries.

        `unit` and `gene` are positions. `unimputed` is the training value, on the same scale.
        """
        train = split.training.train
        genes = split.scored_genes
        scale = CountScale.of(train)
        frames = []
        for part, source in ("validation", split.training), ("test", split):
            cases = source.cases(genes)
            counts = train.values[cases.cells, cases.genes]
            columns = {
                "unit": cases.cells,
                "gene": cases.genes,
                "target": cases.targets,
                "part": part,
                "key": cases.cells.astype(np.int64) * len(train.genes) + cases.genes,
                "unimputed": scale.logs(counts, scale.factors(train)[cases.cells]),
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def scores(self, model: CountsModel, split: CountsSplit, held_out: pd.DataFrame) -> np.ndarray:
        """Return what `unskew impute` would write. A gene that is not modelled passes through."""
        train = split.training.train
        cells, rows = np.unique(held_out["unit"], return_inverse=True)
        columns = model.genes.get_indexer(train.gene_keys)[held_out["gene"]]
        estimates = model.blend.at(model.inputs(train.take_cells(cells)), rows, columns.clip(0))
        return np.where(columns >= 0, estimates, held_out["unimputed"]).astype(np.float64)

    def metrics(self, design: Design) -> dict[str, Metric]:
        return {RMSE.name: RMSE}

    def findings(self, run: Run[CountsSplit, CountsModel]) -> Diagnostics:
        return counts_diagnostics(run)

    def audit_split(self, model: CountsModel, split: CountsSplit) -> Audit | None:
        cells = split.training.train
        if not can_audit(model, cells):
            return None
        return audit_imputer(model, cells)

    def audit(self, model: CountsModel, rows: Any, seed: int, **options: Any) -> Audit:
        return audit_imputer(model, model.read(rows, **options))


COUNTS = Imputation(
    "counts",
    "the data is a count matrix, given with --counts",
    METHODS,
    tuple(method.name for method in METHODS),
)


TASKS = (COUNTS,)
