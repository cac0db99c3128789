"""Loads an unskew model for MLflow. Logged models name this module, so it must not move."""

from pathlib import Path

import pandas as pd

from unskew.models.loading import load_model


class _Pyfunc:
    def __init__(self, folder: Path) -> None:
        self._model = load_model(folder)

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        return self._model.predict(model_input)


def _load_pyfunc(data_path: str) -> _Pyfunc:
    return _Pyfunc(Path(data_path))
