"""Gather the diagnostics of one comparison. They describe the first split's test rows."""

import logging
from dataclasses import dataclass, field

import numpy as np

from unskew.core.comparison import score_column
from unskew.core.diagnostics import Diagnostics, Run
from unskew.errors import UnskewError
from unskew.results.analysis import Analysis
from unskew.results.regression import Regression
from unskew.stats.estimate import Estimate
from unskew.tables.data.panel import Panel
from unskew.tables.data.splits import PanelSplit
from unskew.tables.diagnostics import answers
from unskew.tables.diagnostics.analysis import run_analysis, tracked_metrics
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.diagnostics.importance import Importance, permutation_importances
from unskew.tables.diagnostics.missingness import describe_panel_missingness
from unskew.tables.diagnostics.scenarios import Scenario, evaluate_scenarios
from unskew.tables.diagnostics.selection import SelectionBias, measure_selection
from unskew.tables.diagnostics.sparsity_audit import sample_cases
from unskew.tables.diagnostics.subgroups import Subgroup, evaluate_subgroups
from unskew.tables.imputation.missingness import MissingnessSummary
from unskew.tables.metrics import to_scored
from unskew.tables.model import PanelModel

logger = logging.getLogger(__name__)

_MIN_CASES_PER_CLASS = 30
_MAX_HALVED_VARIABLES = 3


@dataclass(frozen=True, kw_only=True)
class PanelDiagnostics(Diagnostics):
    """What the report of a comparison on a table or a series shows besides the metrics."""

    subgroups: list[Subgroup] = field(default_factory=list)
    """The chosen method's metrics, within each subgroup."""
    calibration_slopes: dict[str, Estimate] = field(default_factory=dict)
    gaps: MissingnessSummary | None = None
    regression: Regression | None = None
    examined: str | None = None
    """The chosen method, which `accuracy`, `importances` and `scenarios` are about."""
    accuracy: str | None = None
    """Its figures in the outcome's terms."""
    cells: str | None = None
    """How many cells are missing, in words. None if none is."""
    has_classes: bool = False
    importances: list[Importance] = field(default_factory=list)
    scenarios: list[Scenario] = field(default_factory=list)
    selection: SelectionBias | None = None
    """With a random sample: how far the table's label is from it."""

    @property
    def figures(self) -> dict[str, float]:
        slopes = {
            f"calibration_slope/{method}": slope.value
            for method, slope in self.calibration_slopes.items()
        }
        bias = {}
        if self.selection:
            bias["selection_bias"] = self.selection.gap.value
        return super().figures | slopes | bias | tracked_metrics(self.regression)

    @property
    def problems(self) -> list[str]:
        if self.examined is None:  # a density
            return []
        problems = [" ".join(self.selection.sentences) if self.selection else self._about_cells()]
        if self.gaps:
            problems.append(" ".join(self.gaps.sentences))
        return problems

    @property
    def outcomes(self) -> list[str]:
        audit = self.audits.get(self.examined or "")
        sentences = [
            self.accuracy,
            answers.describe_audit(audit) if audit else None,
            answers.describe_scenarios(self.scenarios),
        ]
        return [sentence for sentence in sentences if sentence]

    @property
    def sentences(self) -> list[str]:
        if self.regression is None:
            return super().sentences
        return [*super().sentences, str(self.regression)]

    def _about_cells(self) -> str:
        if self.cells is None:
            return "No cell is missing."
        audit = next(iter(self.audits.values()), None)
        if audit is None or self.has_classes:  # classes are neither higher nor lower
            return self.cells
        return answers.describe_informative_gaps(self.cells, audit.count_effect)


def panel_diagnostics(run: Run[PanelSplit, PanelModel]) -> PanelDiagnostics:
    """Compute all the diagnostics of a finished comparison."""
    test = run.split.test
    if test.task == "density":
        return PanelDiagnostics()
    scores = _test_scores(run)
    is_classification = test.binary or bool(test.layout.classes)
    warnings = []
    if is_classification:
        warnings = _rare_class_warnings(test)

    slopes = {}
    for label, method_scores in scores.items():
        slope = calibration_slope(to_scored(test, method_scores), is_classification)
        if slope is not None:
            slopes[label] = slope

    all_rows = run.split.training.with_validation_rows() + test
    selection = None
    if run.split.training.has_random:
        selection = measure_selection(run)
    chosen_model = run.models[run.comparison.chosen]
    importances = permutation_importances(chosen_model, test)
    return PanelDiagnostics(
        warnings=warnings,
        selection=selection,
        subgroups=evaluate_subgroups(test, scores[run.comparison.chosen]),
        calibration_slopes=slopes,
        gaps=describe_panel_missingness(all_rows[~all_rows.is_random]),
        regression=run_analysis(all_rows, run.design.analysis),
        examined=run.comparison.chosen,
        accuracy=answers.describe_accuracy(test, run.comparison.metrics[run.comparison.chosen]),
        cells=answers.describe_cells(run.split.training.rows),
        has_classes=bool(test.layout.classes),
        importances=importances,
        scenarios=_default_scenarios(chosen_model, test, importances, run.design.analysis),
    )


def _test_scores(run: Run[PanelSplit, PanelModel]) -> dict[str, np.ndarray]:
    """Return each method's scores of the test rows, in the shape that its model gave them."""
    test = run.split.test
    rows = run.held_out.query("part == 'test'")
    scores = {}
    for label in run.models:
        scores[label] = rows[score_column(label)].to_numpy()
        if test.layout.classes:
            scores[label] = scores[label].reshape(len(test), -1)
    return scores


def _default_scenarios(
    model: PanelModel, test: Panel, importances: list[Importance], analysis: Analysis | None
) -> list[Scenario]:
    """Halve the most important variables that are ever missing, and try the analysis's shifts."""
    incomplete = [importance.variable for importance in importances if importance.of_gaps]
    halved = incomplete[:_MAX_HALVED_VARIABLES]
    shifts = analysis.shift if analysis else []
    if not halved and not shifts:
        return []
    try:
        return evaluate_scenarios(model, sample_cases(test), halved, shifts)
    except UnskewError as error:  # a few test rows may lack what a shift names
        logger.warning("The model is not tried under other gaps. %s", error.message)
        return []


def _rare_class_warnings(test: Panel) -> list[str]:
    classes = test.layout.classes
    if classes:
        counts = np.bincount(test.targets.astype(int), minlength=len(classes))
        rarest = f"the class {classes[counts.argmin()]!r}"
    else:
        counts = np.bincount(test.targets.astype(int), minlength=2)
        rarest = "the rarer outcome"
    if counts.min() >= _MIN_CASES_PER_CLASS:
        return []
    return [f"The test rows hold only {counts.min()} of {rarest}, so trust little."]
