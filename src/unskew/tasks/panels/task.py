"""The three tasks on panels."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unskew.data import panel_splits
from unskew.data.panel import Panel
from unskew.data.panel_profile import PanelProfile
from unskew.data.panel_splits import PanelSplit, PanelTraining
from unskew.data.shares import Shares
from unskew.models.method import Arm
from unskew.models.panels import methods
from unskew.models.panels.fitting import fit_arm
from unskew.models.panels.model import PanelModel, scores_of
from unskew.models.searching import Job
from unskew.stats.metrics import FOR_OUTCOMES, NLL, RMSE, Metric
from unskew.tasks.panels.evidence import PanelEvidence, gather
from unskew.tasks.task import Task

if TYPE_CHECKING:
    from unskew.tasks.comparison import Comparison
    from unskew.tasks.experiment import Experiment

_HELD_OUT = 0.15
_CELLS_FOR_ONE_SPLIT = 1_000_000
"""With more, one split is steady enough, and further ones are slow."""


class Supervised(Task):
    unit = "cases"
    profile_type = PanelProfile
    template = "panels.html"

    def plan(self, data: Panel) -> dict[str, Any]:
        seeds = 3 if data.values.size < _CELLS_FOR_ONE_SPLIT else 1
        return {"split": {"validation": 0.15, "test": 0.25}, "seeds": seeds} | super().plan(data)

    def split(self, data: Panel, shares: Shares, seed: int) -> PanelSplit:
        return panel_splits.split(data, shares, seed)

    def hold_out(self, data: Panel, seed: int) -> PanelTraining:
        return panel_splits.hold_out(data, _HELD_OUT, seed)

    def profile(self, training: PanelTraining) -> PanelProfile:
        return PanelProfile.of(training.rows)

    def fit(self, arm: Arm, training: PanelTraining, profile: PanelProfile, job: Job) -> PanelModel:
        return fit_arm(arm, training, profile, job)

    def held_out(self, split: PanelSplit) -> pd.DataFrame:
        parts = {"validation": split.training.validation, "test": split.test}
        rows = pd.concat(panel.rows.assign(part=part) for part, panel in parts.items())
        return rows.rename(columns={"group": "unit"})

    def scores(self, model: PanelModel, split: PanelSplit, held_out: pd.DataFrame) -> np.ndarray:
        return np.concatenate(
            [scores_of(model, p) for p in (split.training.validation, split.test)]
        )

    def metrics(self, experiment: "Experiment") -> dict[str, Metric]:
        return {metric.name: metric for metric in (*FOR_OUTCOMES, RMSE)}

    def usual_metrics(self, experiment: "Experiment", split: PanelSplit) -> list[Metric]:
        return list(FOR_OUTCOMES) if split.test.binary else [RMSE]

    def evidence(
        self,
        experiment: "Experiment",
        split: PanelSplit,
        models: Mapping[str, PanelModel],
        predictions: pd.DataFrame,
        comparison: "Comparison",
    ) -> PanelEvidence:
        rows = predictions[
            (predictions["seed"] == experiment.seeds[0]) & (predictions["part"] == "test")
        ]
        return gather(
            split, models, rows, comparison.featured, self.usual_metrics(experiment, split)
        )


class Density(Supervised):
    def metrics(self, experiment: "Experiment") -> dict[str, Metric]:
        return {NLL.name: NLL}

    def usual_metrics(self, experiment: "Experiment", split: PanelSplit) -> list[Metric]:
        return [NLL]


TASKS: tuple[Task, ...] = (
    Supervised(
        "table",
        "each row is a case with a label, and no --user or --item is given",
        methods.TABLE,
        ("auto",),
        ("zero", "zero-sn", "mean", "mean-indicator", "boosting", "auto"),
    ),
    Supervised(
        "series",
        "each row is an event, with --time, --variable and --value",
        methods.SERIES,
        ("auto",),
        ("lstm", "lstm-sn", "boosting", "auto"),
    ),
    Density(
        "density",
        "an experiment's table has no label",
        methods.DENSITY,
        ("made",),
        ("made", "made-sn"),
    ),
)
