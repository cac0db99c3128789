"""Diagnostics of a comparison on a table or a series. They describe the first split."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from unskew.core.audit import Audit, audit
from unskew.core.comparison import score_column
from unskew.core.diagnostics import Diagnostics, Run
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import MEAN_ERROR, Metric, measure
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS
from unskew.tables.data.panel import SUBGROUP, Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelSplit
from unskew.tables.model import PanelModel, scores_of

_AUDITED_CELLS, _AUDITED_ROWS = 2_000_000, 2000
_FEW_POSITIVES = 30
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Subgroup:
    column: str
    level: str
    rows: int
    by_method: dict[str, dict[str, Estimate]]


@dataclass(frozen=True, kw_only=True)
class PanelDiagnostics(Diagnostics):
    subgroups: list[Subgroup] = field(default_factory=list)
    """For the verdict's methods. The first is everyone."""


def panel_diagnostics(
    run: Run[PanelSplit, PanelModel], metrics: Sequence[Metric]
) -> PanelDiagnostics:
    test, rows = run.split.test, run.held_out.query("part == 'test'")
    if test.task == "density":
        return PanelDiagnostics()
    warnings = []
    if (
        test.binary
        and (rarer := min(test.targets.sum(), np.sum(1 - test.targets))) < _FEW_POSITIVES
    ):
        warnings.append(f"The test rows hold only {rarer:g} of the rarer outcome, so trust little.")
    subgroups = _subgroups(rows, test.subgroups, run.comparison.featured, [*metrics, MEAN_ERROR])
    return PanelDiagnostics(warnings=warnings, subgroups=subgroups)


def audit_panel_model(model: PanelModel, rows: Panel, seed: int = 0) -> Audit:
    """On a bounded sample of the rows."""
    most = min(_AUDITED_ROWS, max(200, _AUDITED_CELLS // rows.values[0].size))
    rows = rows[np.random.default_rng(seed).permutation(len(rows))[:most]]
    targets = rows.targets if np.isfinite(rows.targets).any() else None

    def predict(kept: np.ndarray) -> np.ndarray:
        return scores_of(model, np.where(kept, rows.values, np.nan))

    return audit(predict, rows.observed, targets, rows.rows["group"].to_numpy(str), seed)


def shift_of_panel(model: PanelModel, split: PanelSplit) -> dict[str, float]:
    """Exposure is the largest change in how often a variable is observed."""
    rows, before = split.training.rows.laid_out_as(model._record.layout), model._record.profile
    after = PanelProfile.of(rows)
    changes = [abs(a.share - b.share) for a, b in zip(after.scales, before.scales, strict=True)]
    coded = [variable.levels is not None for variable in rows.layout.variables]
    unknown = (rows.values[..., coded] < 0).any((1, 2)).sum()
    return {
        "observed_count": after.k / before.k - 1,
        "exposure": max(changes),
        "unknown_ids": float(min(1, unknown / max(1, after.rows - before.rows))),
    }


def _subgroups(
    rows: pd.DataFrame, columns: Sequence[str], labels: Sequence[str], metrics: Sequence[Metric]
) -> list[Subgroup]:
    parts = [("", "all", rows)]
    for column in columns:
        commonest = rows[column].value_counts().index[:_MOST_LEVELS]
        levels = sorted(commonest, key=lambda level: (_leading_number(level), level))
        parts += [(column.removeprefix(SUBGROUP), at, rows[rows[column] == at]) for at in levels]
    return [
        Subgroup(column, level, len(part), {m: _measured(part, m, metrics) for m in labels})
        for column, level, part in parts
        if part["unit"].nunique() >= FEWEST_USERS
    ]


def _leading_number(level: str) -> float:
    return np.nan_to_num(pd.to_numeric(level.partition(" ")[0], errors="coerce"), nan=np.inf)


def _measured(rows: pd.DataFrame, label: str, metrics: Sequence[Metric]) -> dict[str, Estimate]:
    units, distinct = pd.factorize(rows["unit"])
    scored = Scored(units, len(distinct), *rows[["target", score_column(label)]].to_numpy().T)
    figures = measure(scored, metrics, resample(len(distinct)), probabilities=True)
    return {name: f.estimate("cases") for name, f in figures.items() if np.isfinite(f.value)}
