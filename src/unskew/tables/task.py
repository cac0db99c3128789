"""The tasks on panels: table, series and density."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.audit import Audit
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.fit_record import fit_and_record
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.core.task import AnyCandidate, Task
from unskew.errors import ConfigError
from unskew.results.analysis import ImputationOptions
from unskew.results.site import SiteOptions
from unskew.results.validation import Validation
from unskew.stats.metrics import FOR_OUTCOMES, NLL, RMSE, Metric
from unskew.stats.scored import CASE_WEIGHT
from unskew.tables.correction.fitting import cross_fitted_scores, fit_with_random
from unskew.tables.data import splits
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelSplit, PanelTraining
from unskew.tables.diagnostics.comparison import panel_diagnostics
from unskew.tables.diagnostics.scenarios import evaluate_scenarios
from unskew.tables.diagnostics.sparsity_audit import audit_panel_model, with_scenarios
from unskew.tables.ensemble import PanelEnsemble
from unskew.tables.fitter import PanelFitter
from unskew.tables.methods import listed
from unskew.tables.methods.logistic import LogisticSettings
from unskew.tables.metrics import MULTICLASS_METRICS, metrics_for, rows_to_score
from unskew.tables.model import PanelModel, scores_of
from unskew.tables.readers.panel_file import read_alike
from unskew.tables.retraining import RetrainablePanel
from unskew.tables.validation.validate import validate

_MIN_CELLS_FOR_ONE_SPLIT = 1_000_000
"""With more, one split is steady enough, and further ones are slow."""
_MIN_VALUES_TO_AUDIT = 4
"""The audit hides three quarters of a row's values."""
_COMPARED_WITH_RANDOM = "naive", "uniform", "pooled", "ips", "corrected", "auto"
_COMPARED_WITH_GIVEN = "given", "corrected", "auto"


class Supervised(Task[Panel, PanelSplit, PanelTraining, PanelModel]):
    """Predict a label from a table's rows, or from time series."""

    unit = "cases"
    profile_type = PanelProfile
    template = "tables/report.html"
    audit_options = "outcomes", "halve", "shift"

    def refusal(self, candidate: AnyCandidate, data: Panel | PanelTraining) -> str | None:
        if isinstance(data, PanelTraining):
            data = data.validation
        if candidate.access.needs_random and not data.is_random.any():
            return (
                f"{candidate.label} is for a table with a random sample. Give --random FILE or "
                "--random-flag COLUMN, or use auto."
            )
        if candidate.method.is_incumbent and data.layout.score is None:
            return f"{candidate.label} calibrates your own model's scores. Give --score COLUMN."
        is_classification = data.binary or data.layout.classes
        if candidate.method.settings is LogisticSettings and not is_classification:
            return (
                f"{candidate.label} predicts a class, and this label is a number. Give --classes "
                "or --positive, or use boosting."
            )
        return None

    def plan(self, data: Panel) -> dict[str, Any]:
        seeds = 3
        if data.values.size >= _MIN_CELLS_FOR_ONE_SPLIT:
            seeds = 1
        if data.is_random.any():
            methods: tuple[str, ...] = _COMPARED_WITH_RANDOM
            if data.layout.score is not None:
                methods = _COMPARED_WITH_GIVEN
            shares = {"validation": 0.2, "test": 0.6}
            return {"split": shares, "seeds": seeds, "methods": list(methods)}
        return {"split": {"validation": 0.15, "test": 0.25}, "seeds": seeds} | super().plan(data)

    def split(self, data: Panel, shares: SplitConfig, seed: int) -> PanelSplit:
        return splits.split(data, shares, seed)

    def hold_out(self, data: Panel, seed: int) -> PanelTraining:
        return splits.hold_out(data, seed)

    def retrainable(self) -> RetrainablePanel:
        return RetrainablePanel()

    def profile(self, training: PanelTraining) -> PanelProfile:
        return PanelProfile.of(training.rows)

    def fit(
        self, candidate: AnyCandidate, training: PanelTraining, profile: PanelProfile, job: Job
    ) -> PanelModel:
        if training.has_random:
            return fit_with_random(candidate, training, job)
        fitter = PanelFitter(training, profile)
        make_ensemble = cache(partial(PanelEnsemble.of, fitter, job))
        record, fitted = fit_and_record(self.name, candidate, fitter, make_ensemble, job)
        if candidate.method.learner:
            return fitter.model(record, fitted, fitter.held_out())
        return fitter.model(record, fitted, make_ensemble().held_out)

    def held_out(self, split: PanelSplit) -> pd.DataFrame:
        parts = {"validation": split.training.validation, "test": split.test}
        rows = pd.concat(rows_to_score(panel).assign(part=part) for part, panel in parts.items())
        return rows.rename(columns={"group": "unit", "weight": CASE_WEIGHT})

    def scores(self, model: PanelModel, split: PanelSplit, held_out: pd.DataFrame) -> np.ndarray:
        if split.training.has_random:
            validation = cross_fitted_scores(model)
        else:
            validation = scores_of(model, split.training.validation)
        return np.concatenate([validation.ravel(), scores_of(model, split.test).ravel()])

    def metrics(self, design: Design) -> dict[str, Metric]:
        return {metric.name: metric for metric in (*MULTICLASS_METRICS, *FOR_OUTCOMES, RMSE)}

    def available_metrics(self, design: Design, split: PanelSplit) -> list[Metric]:
        return metrics_for(split.test)

    def findings(self, run: Run[PanelSplit, PanelModel]) -> Diagnostics:
        return panel_diagnostics(run)

    def audit_split(self, model: PanelModel, split: PanelSplit) -> Audit | None:
        if split.training.has_random:  # that comparison is about selection, and decides by it alone
            return None
        if split.test.observed.sum((1, 2)).max() < _MIN_VALUES_TO_AUDIT:
            return None
        return audit_panel_model(model, split.test)

    def audit(self, model: PanelModel, rows: Any, seed: int, **options: Any) -> Audit:
        panel = read_alike(rows, model._record.layout, True, options.get("outcomes"))
        result = audit_panel_model(model, panel, seed)
        if not options.keys() & {"halve", "shift"}:
            return result

        halved = options.get("halve", [])
        if isinstance(halved, str):
            halved = halved.split(",")
        shifts = ImputationOptions.parse({"shift": options.get("shift", [])}, "--shift").shift
        return with_scenarios(result, evaluate_scenarios(model, panel, halved, shifts, seed))

    def validate(
        self, model: PanelModel, rows: Any, outcomes: Any, options: SiteOptions, job: Job
    ) -> tuple[Validation, PanelModel]:
        return validate(model, rows, outcomes, options, job)


class Density(Supervised):
    """Estimate the probability of a table's rows, which have no label."""

    def retrainable(self) -> RetrainablePanel:
        raise ConfigError("A density model has no label to judge it by, so it is not retrained.")

    def audit_split(self, model: PanelModel, split: PanelSplit) -> None:
        return None

    def audit(self, model: PanelModel, rows: Any, seed: int, **options: Any) -> Audit:
        raise ConfigError("A density model reads no gaps, so there is nothing to hide from it.")

    def validate(
        self, model: PanelModel, rows: Any, outcomes: Any, options: SiteOptions, job: Job
    ) -> tuple[Validation, PanelModel]:
        raise ConfigError("A density model has no label to validate it by. Use `predict`.")

    def metrics(self, design: Design) -> dict[str, Metric]:
        return {NLL.name: NLL}


TASKS = (
    Supervised(
        "table",
        "each row is a case with a label, and no --user or --item is given",
        listed.TABLE,
        ("zero", "zero-sn", "mean", "mean-indicator", "logistic", "boosting", "auto"),
    ),
    Supervised(
        "series",
        "each row is an event, with --time, --variable and --value",
        listed.SERIES,
        ("lstm", "lstm-sn", "logistic", "boosting", "auto"),
    ),
    Density(
        "density",
        "an experiment's table has no label",
        listed.DENSITY,
        ("made", "made-sn"),
        default_method="made",
    ),
)
