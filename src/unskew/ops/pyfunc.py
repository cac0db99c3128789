"""An unskew model behind MLflow's pyfunc. Logged models name this module: do not move it."""

from pathlib import Path
from typing import Any

import pandas as pd

from unskew.kinds.stored import load_model


class _Pyfunc:
    def __init__(self, folder: Path) -> None:
        self._model = load_model(folder)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return self._model._answer(model_input)


def _load_pyfunc(data_path: str) -> _Pyfunc:
    return _Pyfunc(Path(data_path))
