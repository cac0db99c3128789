"""What a trained recommender reduces to: arrays that score pairs without the training code.

Each kind is a module here with a function `restored`, the inverse of its class's `stored`.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from unskew.logs.scorers.base import Scorer

_MODULES = {kind: f"{__name__}.{kind}" for kind in ("product", "levels", "posterior", "blend")}
_MODULES["lists"] = f"{__name__}.lists.scorer"


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Scorer:
    return import_module(_MODULES[metadata.get("scorer", "product")]).restored(metadata, arrays)
