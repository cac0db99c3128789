"""Answers requests for any model. Logged MLflow models name this module, so it must not move."""

from pathlib import Path
from typing import Any

import pandas as pd

from unskew.errors import DataError
from unskew.models.loading import load_model
from unskew.models.model import Model
from unskew.models.pairs.model import PairModel
from unskew.readers.tables import read_table

_USUAL_K = 10


def answer(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """As `predict`. But for a recommender, rows that name no items ask for each user's top `k`."""
    if not isinstance(model, PairModel):
        return model.predict(rows)
    user, item = request_columns(model)
    names = {str(name).casefold() for name in rows}
    if item.casefold() in names or names - {user.casefold(), "k"}:
        table = read_table(rows, {"user": user, "item": item})
        columns = [model._record.columns[role] for role in ("user", "item")]
        return model.predict(table.frame.set_axis(map(str, columns), axis=1))
    table = read_table(rows, {"user": user, "k": "k"}, optional=["k"])
    ks = set(table.numbers("k")) if "k" in table.columns else set()
    if len(ks) > 1 or any(k % 1 for k in ks):
        raise DataError("The column k must hold one whole number, the same in every row.")
    return model.recommend(table.ids("user").unique(), int(next(iter(ks), _USUAL_K)))


def request_columns(model: PairModel) -> list[str]:
    """A request has no order of columns, so a role that was given by position goes by its name."""
    columns = model._record.columns
    return [name if isinstance(name := columns[role], str) else role for role in ("user", "item")]


class _Pyfunc:
    def __init__(self, folder: Path) -> None:
        self._model = load_model(folder)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return answer(self._model, model_input)


def _load_pyfunc(data_path: str) -> _Pyfunc:
    return _Pyfunc(Path(data_path))
