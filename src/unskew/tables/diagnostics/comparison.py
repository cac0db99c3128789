"""All the diagnostics of one comparison. They describe the first split's test rows."""

import logging
from dataclasses import dataclass, field

import numpy as np

from unskew.core.analysis import Analysis
from unskew.core.comparison import score_column
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.regression import Regression
from unskew.errors import UnskewError
from unskew.stats.estimate import Estimate
from unskew.tables.data.panel import Panel
from unskew.tables.data.splits import PanelSplit
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.diagnostics.drift import sampled
from unskew.tables.diagnostics.importance import Importance, importances
from unskew.tables.diagnostics.scenarios import Scenario, scenarios
from unskew.tables.diagnostics.subgroups import Subgroup, by_subgroup
from unskew.tables.imputation.missingness import Gaps
from unskew.tables.metrics import scored
from unskew.tables.model import PanelModel
from unskew.tables.regression.findings import gaps_of, run_analysis, tracked_metrics

logger = logging.getLogger(__name__)

_FEW_OF_A_CLASS = 30
_HALVED = 3


@dataclass(frozen=True, kw_only=True)
class PanelDiagnostics(Diagnostics):
    subgroups: list[Subgroup] = field(default_factory=list)
    """For the verdict's methods."""
    calibration_slopes: dict[str, Estimate] = field(default_factory=dict)
    gaps: Gaps | None = None
    regression: Regression | None = None
    examined: str | None = None
    """The method that the rest are about."""
    importances: list[Importance] = field(default_factory=list)
    scenarios: list[Scenario] = field(default_factory=list)

    @property
    def figures(self) -> dict[str, float]:
        slopes = {f"calibration_slope/{m}": s.value for m, s in self.calibration_slopes.items()}
        return super().figures | slopes | tracked_metrics(self.regression)

    @property
    def problems(self) -> list[str]:
        return [*super().problems, *(self.gaps.sentences if self.gaps else [])]

    @property
    def sentences(self) -> list[str]:
        return [*super().sentences, *([str(self.regression)] if self.regression else [])]


def panel_diagnostics(run: Run[PanelSplit, PanelModel]) -> PanelDiagnostics:
    test, rows = run.split.test, run.held_out.query("part == 'test'")
    if test.task == "density":
        return PanelDiagnostics()
    shape = (len(test), -1) if test.layout.classes else -1
    scores = {label: rows[score_column(label)].to_numpy().reshape(shape) for label in run.models}
    chances, featured = test.binary or bool(test.layout.classes), run.comparison.featured
    slopes = {label: calibration_slope(scored(test, s), chances) for label, s in scores.items()}
    everyone = run.split.training.with_validation_rows() + test
    model = run.models[run.comparison.chosen]
    found = importances(model, test)
    return PanelDiagnostics(
        warnings=_few_outcomes(test) if chances else [],
        subgroups=by_subgroup(test, {label: scores[label] for label in featured}),
        calibration_slopes={label: slope for label, slope in slopes.items() if slope},
        gaps=gaps_of(everyone),
        regression=run_analysis(everyone, run.design.analysis),
        examined=run.comparison.chosen,
        importances=found,
        scenarios=_scenarios(model, test, found, run.design.analysis),
    )


def _scenarios(
    model: PanelModel, test: Panel, ranked: list[Importance], analysis: Analysis | None
) -> list[Scenario]:
    """Halve the most important variables that are ever missing, and try the analysis's shifts."""
    halved = [found.variable for found in ranked if found.of_gaps][:_HALVED]
    try:
        shifts = analysis.shift if analysis else []
        return scenarios(model, sampled(test), halved, shifts) if halved or shifts else []
    except UnskewError as error:  # a few test rows may lack what a shift names
        logger.warning("The model is not tried under other gaps. %s", error.message)
        return []


def _few_outcomes(test: Panel) -> list[str]:
    classes = test.layout.classes
    sizes = np.bincount(test.targets.astype(int), minlength=len(classes) if classes else 2)
    rarest = f"the class {classes[sizes.argmin()]!r}" if classes else "the rarer outcome"
    warning = f"The test rows hold only {sizes.min()} of {rarest}, so trust little."
    return [warning] if sizes.min() < _FEW_OF_A_CLASS else []
