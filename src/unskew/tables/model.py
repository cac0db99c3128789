"""A fitted model of a table, a series or a density, whichever method made it."""

from typing import Any, Self

import numpy as np
import pandas as pd

from unskew.core import storage
from unskew.core.model import FALLBACK, SCORE, Field, Model, Record, Stored
from unskew.errors import ConfigError
from unskew.io import Source
from unskew.tables import predictor
from unskew.tables.data.panel import Layout, Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor
from unskew.tables.readers.reading import read_alike


class PanelRecord(Record):
    layout: Layout
    profile: PanelProfile


class PanelModel(Model):
    """A score is a probability for a two-valued label, and otherwise on the label's scale.

    For a density it is the row's log probability. A row with no usable value is a fallback.
    """

    _record: PanelRecord
    _libraries = "lightgbm", "scikit-learn"

    def __init__(self, record: PanelRecord, predictor: Predictor) -> None:
        self._record, self._predictor = record, predictor

    def __repr__(self) -> str:
        return f"<Model {self.method}: {len(self._record.layout.variables):,} variables>"

    def predict(
        self, rows: Source, *, interval: bool = False, history: Source | None = None
    ) -> pd.DataFrame:
        """For events, one row out for each id, in the order of their first lines."""
        if interval or history is not None:
            raise ConfigError(f"A {self.task} model takes no interval or history. Leave them out.")
        layout = self._record.layout
        panel = read_alike(rows, layout)
        same_rows = isinstance(rows, pd.DataFrame) and layout.grid is None
        out = pd.DataFrame(index=rows.index if same_rows else None)  # type: ignore[union-attr]
        if layout.id is not None:
            keeps_its_name = isinstance(layout.id, str) and layout.id not in ("score", "fallback")
            out[layout.id if keeps_its_name else "id"] = panel.rows["id"].to_numpy()
        usable = panel.observed & [scale.share > 0 for scale in self._record.profile.scales]
        return out.assign(score=self._predictor(panel.values), fallback=~usable.any((1, 2)))

    def _signature(self) -> tuple[list[Field], list[Field]]:
        layout = self._record.layout
        own = [] if layout.id is None else [Field(str(layout.id))]
        if layout.grid:
            cells = [Field(str(column)) for column in layout.grid.columns.values()]
        else:
            kinds = {v.name: "double" if v.levels is None else "string" for v in layout.variables}
            cells = [Field(name, kind, required=False) for name, kind in kinds.items()]
        return [*own, *cells], [*own, SCORE, FALLBACK]

    @property
    def _holds_rows(self) -> bool:
        return self._predictor.holds_rows

    def _stored(self) -> Stored:
        metadata, arrays = self._predictor.stored()
        return {"predictor": metadata}, storage.grouped("predictor", arrays)

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        record = PanelRecord.model_validate(manifest)
        return cls(
            record, predictor.restored("predictor", manifest["predictor"], arrays, record.profile)
        )


def scores_of(model: PanelModel, rows: Panel | np.ndarray) -> np.ndarray:
    """For unskew's own use, on rows that are already read."""
    values = rows.laid_out_as(model._record.layout).values if isinstance(rows, Panel) else rows
    return model._predictor(values)
