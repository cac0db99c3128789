"""The base class of trained predictors for tables, series and densities, and their loading."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.tables.data.profile import PanelProfile

_MODULE_OF_KIND = {
    "perceptron": "perceptron",
    "lstm": "lstm",
    "made": "made",
    "trees": "trees",
    "logistic": "logistic",
    "summarised": "summarised",
    "auto": "blend",
    "ridge": "ridge",
    "corrected": "corrected",
    "recalibrated": "recalibrated",
    "cross-fitted": "cross_fitted",
}


class Predictor(ABC):
    """Scores a panel's rows. Each subclass's module has a `restored`, which inverts `stored`."""

    holds_rows = False
    """Whether it keeps training rows, and so is as private as they are."""

    @abstractmethod
    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Score rows × steps × variables: one score for each row, or for classes one for each."""

    @abstractmethod
    def stored(self) -> Stored:
        """Return the metadata, which names the predictor's `kind`, and the arrays."""


def restored(
    group: str, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Predictor:
    """Load a predictor of any kind, from the arrays whose names start with `group`."""
    module = import_module(f"unskew.tables.methods.{_MODULE_OF_KIND[metadata['kind']]}")
    return module.restored(metadata, storage.select_group(group, arrays), profile)
