"""A fitted model of a table, a series or a density, whichever method made it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic

from unskew.core import storage
from unskew.core.model import FALLBACK, SCORE, Field, Model, Record, Stored
from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.io.cells import level_key
from unskew.stats.membership import RowSketch
from unskew.tables import predictor
from unskew.tables.data.panel import Layout, Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor
from unskew.tables.readers.panel_file import read_alike
from unskew.tables.readers.units import out_of_range, require_same_units


class PanelRecord(Record):
    layout: Layout
    profile: PanelProfile
    validation: dict[str, float] = pydantic.Field({})
    """Its metrics on the rows that were held out while it was fitted, if any were."""


class PanelModel(Model):
    """A score is a probability for a two-valued label, and otherwise on the label's scale.

    Among three or more classes, each has a `score_CLASS`, and `prediction` is the likeliest.
    For a density a score is the row's log probability. A row is a fallback if it has no usable
    value, or one far outside the range of training.
    """

    _record: PanelRecord
    _libraries = "lightgbm", "scikit-learn"

    def __init__(
        self, record: PanelRecord, predictor: Predictor, sketches: Sequence[RowSketch] = ()
    ) -> None:
        self._record = record
        self._predictor = predictor
        self._sketches = sketches
        """Of the rows that it has learnt from, which cannot validate it."""

    def __repr__(self) -> str:
        return f"<Model {self.method}: {len(self._record.layout.variables):,} variables>"

    def predict(
        self,
        rows: Source,
        *,
        interval: bool = False,
        history: Source | None = None,
        force: bool = False,
    ) -> pd.DataFrame:
        """For events, one row out for each id, in the order of their first lines."""
        if interval or history is not None:
            raise ConfigError(f"A {self.task} model takes no interval or history. Leave them out.")
        layout = self._record.layout
        scales = self._record.profile.scales
        panel = read_alike(rows, layout)
        if not force:
            require_same_units(panel, scales)

        result = pd.DataFrame()
        if isinstance(rows, pd.DataFrame) and layout.grid is None:
            result = pd.DataFrame(index=rows.index)
        names = [field.name for field in self._answers]
        if layout.id is not None:
            keeps_its_name = isinstance(layout.id, str) and layout.id not in names
            result[layout.id if keeps_its_name else "id"] = panel.rows["id"].to_numpy()

        scores = scores_of(self, panel)
        columns = [scores]
        if layout.classes:
            columns = [self._classes[scores.argmax(1)], *scores.T]
        is_usable = panel.observed & [scale.share > 0 for scale in scales]
        columns.append(~is_usable.any((1, 2)) | out_of_range(panel, scales))
        return result.assign(**dict(zip(names, columns, strict=True)))

    def _answer(self, request: pd.DataFrame) -> pd.DataFrame:
        """Requests are scored together, so odd units flag their rows and refuse no others."""
        return self.predict(request, force=True)

    @property
    def _classes(self) -> np.ndarray:
        """Numbers stay numbers, so that a prediction equals the label that it stands for."""
        names = np.array(self._record.layout.classes, object)
        numbers = pd.to_numeric(names, errors="coerce")
        return numbers if np.isfinite(numbers).all() else names

    @property
    def _answers(self) -> list[Field]:
        if not (classes := self._record.layout.classes):
            return [SCORE, FALLBACK]
        kind = {"O": "string", "i": "long"}.get(self._classes.dtype.kind, "double")
        return [
            Field("prediction", kind),
            *(Field(f"score_{c}", "double") for c in classes),
            FALLBACK,
        ]

    def _signature(self) -> tuple[list[Field], list[Field]]:
        layout = self._record.layout
        ids = [] if layout.id is None else [Field(str(layout.id))]
        if layout.grid:
            cells = [Field(str(column)) for column in layout.grid.columns.values()]
        else:
            numbers = {v.name for v in layout.variables if v.levels is None and not v.is_date}
            columns = map(layout.source_of, layout.variables)
            kinds = {name: "double" if name in numbers else "string" for name in columns}
            cells = [Field(name, kind, required=False) for name, kind in kinds.items()]
        if layout.score is not None:
            cells.append(Field(str(layout.score), "double"))
        return [*ids, *cells], [*ids, *self._answers]

    @property
    def _holds_rows(self) -> bool:
        return self._predictor.holds_rows

    def _stored(self) -> Stored:
        metadata, arrays = self._predictor.stored()
        arrays = storage.prefix_group("predictor", arrays)
        sketches = {str(number): sketch.bits for number, sketch in enumerate(self._sketches)}
        return {"predictor": metadata}, arrays | storage.prefix_group("sketch", sketches)

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        record = PanelRecord.model_validate(manifest)
        restored = predictor.restored("predictor", manifest["predictor"], arrays, record.profile)
        sketches = sorted(storage.select_group("sketch", arrays).items())
        return cls(record, restored, [RowSketch(bits) for _, bits in sketches])


def sketches_of(rows: Panel) -> list[RowSketch]:
    """Sketch the rows that a model learns from. A density is never validated, and gets none."""
    if rows.task == "density":
        return []
    sketch = RowSketch.of(rows.values)
    return [sketch] if sketch else []


def scores_of(model: PanelModel, rows: Panel) -> np.ndarray:
    """For unskew's own use, on rows that are already read."""
    layout = model._record.layout
    alike = rows.laid_out_as(layout)
    if layout.score is None:
        scores = model._predictor(alike.values)
    elif "score" in rows.rows:
        scores = model._predictor(alike.values_and_score)
    else:
        raise DataError(f"The model corrects your scores. Give --score {layout.score!r}.")
    if layout.classes == rows.layout.classes:
        return scores
    # A model of an earlier export gives no chance to a class that has appeared since.
    known = layout.classes or []
    chances = pd.DataFrame(scores if known else None, range(len(rows)), list(map(level_key, known)))
    if not rows.layout.classes:
        return np.zeros(len(rows))
    return chances.reindex(columns=map(level_key, rows.layout.classes), fill_value=0.0).to_numpy()
