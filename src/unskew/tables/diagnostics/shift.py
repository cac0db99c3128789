"""How a new export differs from the rows that a model was trained on."""

from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelSplit
from unskew.tables.model import PanelModel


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
