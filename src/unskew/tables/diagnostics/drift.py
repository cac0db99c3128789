"""The sparsity audit of a model of a table or a series."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from unskew.core.audit import Audit, audit
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.scenarios import Scenario
from unskew.tables.model import PanelModel, scores_of

_MOST_CELLS, _MOST_ROWS = 2_000_000, 2000
_GRAVITY = "no sparsity bias", "cannot tell", "sparsity bias"


@dataclass(frozen=True)
class AuditWithScenarios(Audit):
    scenarios: list[Scenario] = field(default_factory=list)


def with_scenarios(found: Audit, scenarios: Sequence[Scenario]) -> Audit:
    sentence = "\n".join([found.sentence, *map(str, scenarios)])
    return AuditWithScenarios(**vars(replace(found, sentence=sentence)), scenarios=list(scenarios))


def sampled(rows: Panel, seed: int = 0) -> Panel:
    """As many rows as can be scored many times over."""
    most = min(_MOST_ROWS, max(200, _MOST_CELLS // rows.values[0].size))
    return rows[np.random.default_rng(seed).permutation(len(rows))[:most]]


def audit_panel_model(model: PanelModel, rows: Panel, seed: int = 0) -> Audit:
    """Among classes, that of the class whose chance drifts most."""
    rows, scored = sampled(rows, seed), dict[bytes, np.ndarray]()
    groups, labelled = rows.rows["group"].to_numpy(str), np.isfinite(rows.targets)

    def predict(kept: np.ndarray, column: int) -> np.ndarray:
        if (key := np.packbits(kept).tobytes()) not in scored:  # each class hides the same values
            scored[key] = scores_of(model, np.where(kept, rows.values, np.nan))
        return scored[key].reshape(len(rows), -1)[:, column]

    def of_column(column: int, targets: np.ndarray) -> Audit:
        known = np.where(labelled, targets, np.nan) if labelled.any() else None
        return audit(partial(predict, column=column), rows.observed, known, groups, seed)

    if not rows.layout.classes:
        return of_column(0, rows.targets)
    each = {name: of_column(at, rows.targets == at) for at, name in enumerate(rows.layout.classes)}
    name = max(each, key=lambda c: (_GRAVITY.index(each[c].outcome), abs(each[c].drift.value)))
    about = f"These figures are for the chance of {name!r}, the class that drifts most."
    return replace(each[name], sentence=f"{each[name].sentence} {about}")
