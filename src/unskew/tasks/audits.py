"""The sparsity audit of a saved model, on rows in the form that it was trained on."""

from typing import Any

import numpy as np

from unskew.audit.sparsity import Audit
from unskew.data.interactions import Interactions
from unskew.errors import ConfigError
from unskew.models.counts.model import CountsModel
from unskew.models.model import Model
from unskew.models.pairs.model import PairModel
from unskew.models.panels.model import PanelModel
from unskew.readers.panels import events, read_alike
from unskew.readers.tables import Source, read_table
from unskew.tasks import counts as counts_task
from unskew.tasks.pairs import drift
from unskew.tasks.panels.evidence import audit_model


def audit_saved(
    model: Model,
    data: Any,
    outcomes: Source | None = None,
    layer: str | None = None,
    cells: str | None = None,
    seed: int = 0,
) -> Audit:
    if model.task == "density":
        raise ConfigError("A density model reads no gaps, so there is nothing to hide from it.")
    if outcomes is not None and model.task != "series":
        raise ConfigError(f"--outcomes is for events, and this is a {model.task} model. Omit it.")
    if (layer or cells) and model.task != "counts":
        raise ConfigError(f"--layer and --cells are for counts, not a {model.task}. Omit them.")
    if isinstance(model, PanelModel):
        rows = read_alike(data, model._record.layout, labelled=True)
        return audit_model(
            model, rows if outcomes is None else events.with_outcomes(rows, outcomes), seed
        )
    if isinstance(model, PairModel):
        return drift.audit_model(model, _ratings(model, data), seed)
    assert isinstance(model, CountsModel)
    return counts_task.audit_model(model, model.read(data, layer, cells))


def _ratings(model: PairModel, data: Source) -> Interactions:
    """The audit of a debiasing model reads no labels, so its rows need none."""
    columns = {"label": "label"} | model._record.columns
    roles = ("user", "item", "label") if model.task == "rating" else ("user", "item")
    table = read_table(data, {role: columns[role] for role in roles}).complete_in(*roles)
    table.require_rows()
    labels = table.numbers("label") if "label" in roles else np.ones(len(table.frame))
    return Interactions(table.ids("user"), table.ids("item"), labels)
