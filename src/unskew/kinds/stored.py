"""Open a stored model, data set or split, importing only what its kind needs."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pydantic import ValidationError

from unskew.core import storage
from unskew.core.model import Model
from unskew.errors import DataError
from unskew.io import stored

_MODELS = {
    **dict.fromkeys(("debiasing", "rating"), "unskew.logs.model:Recommender"),
    **dict.fromkeys(("table", "series", "density"), "unskew.tables.model:PanelModel"),
    "counts": "unskew.counts.model:CountsModel",
}
_CONTAINERS = {
    "interactions": "unskew.logs.data.observations:Observations",
    "split of interactions": "unskew.logs.data.splits:LogSplit",
    "panel": "unskew.tables.data.panel:Panel",
    "split of a panel": "unskew.tables.data.splits:PanelSplit",
    "counts": "unskew.counts.data.matrix:Counts",
    "split of counts": "unskew.counts.data.splits:CountsSplit",
}


def model_of(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    return resolve_name(_MODELS[manifest["task"]])._restored(manifest, arrays)


def load_model(folder: Path) -> Model:
    manifest, arrays = storage.read(folder)
    try:
        return model_of(manifest, arrays)
    except (ValidationError, KeyError, TypeError) as error:
        raise DataError(
            f"{folder / storage.MANIFEST} is damaged. Restore the model or fit it again."
        ) from error


def load_data(folder: Path) -> Any:
    """A data set or a split."""
    return stored.read(folder, _CONTAINERS)
