"""What training on a panel leaves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.tables.data.profile import PanelProfile

_KINDS = "perceptron", "lstm", "made", "trees", "logistic", "summarised"
_MODULES = {kind: kind for kind in _KINDS} | {"auto": "blend"}


class Predictor(ABC):
    """Each kind's module has a function `restored`, the inverse of `stored`."""

    holds_rows = False
    """Whether it keeps training rows, and so is as private as they are."""

    @abstractmethod
    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A score for each row of a panel's values. Among classes, a column for each."""

    @abstractmethod
    def stored(self) -> Stored:
        """The metadata names this kind under `kind`."""


def restored(
    group: str, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Predictor:
    module = import_module(f"unskew.tables.methods.{_MODULES[metadata['kind']]}")
    return module.restored(metadata, storage.under(group, arrays), profile)
