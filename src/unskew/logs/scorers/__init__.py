"""What a trained recommender reduces to: arrays that score pairs without the training code.

Each kind is a module with a function `restored`, the inverse of its class's `stored`.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from unskew.logs.scorers.base import Scorer

_MODULES = {
    "product": "unskew.logs.scorers.product",
    "blend": "unskew.logs.scorers.blend",
    "levels": "unskew.logs.methods.rating.nade_scorer",
    "posterior": "unskew.logs.methods.bayes.posterior",
    "lists": "unskew.logs.methods.topn.scorer",
}


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Scorer:
    return import_module(_MODULES[metadata.get("scorer", "product")]).restored(metadata, arrays)
