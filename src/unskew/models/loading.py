"""Open a saved model of any task, importing only what that task needs."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pydantic import ValidationError

from unskew.errors import DataError
from unskew.models import storage
from unskew.models.model import Model

_CLASSES = {
    "debiasing": "unskew.models.pairs.model:PairModel",
    "rating": "unskew.models.pairs.model:PairModel",
    "table": "unskew.models.panels.model:PanelModel",
    "series": "unskew.models.panels.model:PanelModel",
    "density": "unskew.models.panels.model:PanelModel",
    "counts": "unskew.models.counts.model:CountsModel",
}


def model_of(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    return resolve_name(_CLASSES[manifest["task"]])._restored(manifest, arrays)


def load_model(folder: Path) -> Model:
    manifest, arrays = storage.read(folder)
    try:
        return model_of(manifest, arrays)
    except (ValidationError, KeyError, TypeError) as error:
        raise DataError(
            f"{folder / storage.MANIFEST} is damaged. Restore the model or fit it again."
        ) from error
