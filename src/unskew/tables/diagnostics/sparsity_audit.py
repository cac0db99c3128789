"""Audit a model of a table or a series: do its predictions drift as values are hidden?"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from unskew.core.audit import Audit, audit
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.scenarios import Scenario
from unskew.tables.model import PanelModel, scores_of

_MAX_CELLS = 2_000_000
_MIN_CASES = 200
_MAX_CASES = 2000
_OUTCOMES_BY_SEVERITY = ("no sparsity bias", "cannot tell", "sparsity bias")


@dataclass(frozen=True)
class AuditWithScenarios(Audit):
    """An audit, with the results of --halve and --shift."""

    scenarios: list[Scenario] = field(default_factory=list)


def with_scenarios(result: Audit, scenarios: Sequence[Scenario]) -> Audit:
    """Attach the scenarios to an audit, and add a line for each to its sentence."""
    lines = [result.sentence] + [str(scenario) for scenario in scenarios]
    extended = replace(result, sentence="\n".join(lines))
    return AuditWithScenarios(**vars(extended), scenarios=list(scenarios))


def sample_cases(rows: Panel, seed: int = 0) -> Panel:
    """Return a random sample that is small enough to be scored many times over."""
    n_cases = min(_MAX_CASES, max(_MIN_CASES, _MAX_CELLS // rows.values[0].size))
    return rows[np.random.default_rng(seed).permutation(len(rows))[:n_cases]]


def audit_panel_model(model: PanelModel, rows: Panel, seed: int = 0) -> Audit:
    """Audit the model on a sample of the rows. Of several classes, report the worst."""
    rows = sample_cases(rows, seed)
    groups = rows.rows["group"].to_numpy(str)
    is_labelled = np.isfinite(rows.targets)
    # The audits of all classes hide the same values, so each mask is scored once.
    scores_by_mask: dict[bytes, np.ndarray] = {}

    def predict(is_shown: np.ndarray, output: int) -> np.ndarray:
        key = np.packbits(is_shown).tobytes()
        if key not in scores_by_mask:
            shown = rows.with_values(np.where(is_shown, rows.values, np.nan))
            scores_by_mask[key] = scores_of(model, shown)
        return scores_by_mask[key].reshape(len(rows), -1)[:, output]

    def audit_output(output: int, targets: np.ndarray, of_class: str | None = None) -> Audit:
        labels = None
        if is_labelled.any():
            labels = np.where(is_labelled, targets, np.nan)
        return audit(
            partial(predict, output=output),
            rows.observed,
            labels,
            groups,
            seed,
            subject=f"the predicted {rows.layout.prediction(of_class)}",
            is_share=rows.binary or of_class is not None,
        )

    if not rows.layout.classes:
        return audit_output(0, rows.targets)
    audits = [
        audit_output(index, rows.targets == index, name)
        for index, name in enumerate(rows.layout.classes)
    ]
    worst = max(audits, key=_severity)
    return replace(worst, sentence=f"{worst.sentence} That is the class that drifts most.")


def _severity(result: Audit) -> tuple[int, float]:
    return _OUTCOMES_BY_SEVERITY.index(result.outcome), abs(result.drift.value)
