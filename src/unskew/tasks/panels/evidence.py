"""Diagnostics of a comparison on a table or a series. They describe the first split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from unskew.audit.sparsity import Audit, audit
from unskew.data.panel import SUBGROUP, Panel
from unskew.data.panel_splits import PanelSplit
from unskew.models.panels.model import PanelModel, scores_of
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import MEAN_ERROR, Metric, measure
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS
from unskew.tasks.evidence import Evidence
from unskew.tasks.task import score_column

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
class PanelEvidence(Evidence):
    subgroups: list[Subgroup] = field(default_factory=list)
    """For the verdict's methods. The first is everyone."""


def gather(
    split: PanelSplit,
    models: Mapping[str, PanelModel],
    test_scores: pd.DataFrame,
    featured: Sequence[str],
    metrics: Sequence[Metric],
) -> PanelEvidence:
    test = split.test
    if test.task == "density":
        return PanelEvidence()
    warnings = []
    if (
        test.binary
        and (rarer := min(test.targets.sum(), np.sum(1 - test.targets))) < _FEW_POSITIVES
    ):
        warnings.append(f"The test rows hold only {rarer:g} of the rarer outcome, so trust little.")
    audited = models if test.observed.sum((1, 2)).max() >= 4 else {}
    return PanelEvidence(
        warnings=warnings,
        audits={label: audit_model(model, test) for label, model in audited.items()},
        subgroups=_subgroups(test_scores, test.subgroups, featured, [*metrics, MEAN_ERROR]),
    )


def audit_model(model: PanelModel, rows: Panel, seed: int = 0) -> Audit:
    """On a bounded sample of the rows."""
    most = min(_AUDITED_ROWS, max(200, _AUDITED_CELLS // rows.values[0].size))
    rows = rows[np.random.default_rng(seed).permutation(len(rows))[:most]]
    targets = rows.targets if np.isfinite(rows.targets).any() else None

    def predict(kept: np.ndarray) -> np.ndarray:
        return scores_of(model, np.where(kept, rows.values, np.nan))

    return audit(predict, rows.observed, targets, rows.rows["group"].to_numpy(str), seed)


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
