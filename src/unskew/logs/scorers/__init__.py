"""Scorers: the arrays of a trained recommender, which score pairs without the training code.

Each kind of scorer has a module with a function `restored`, the inverse of its class's `stored`.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from unskew.logs.scorers.base import Scorer

# Imported on demand, so that loading a model imports only the code that it needs.
_MODULE_BY_KIND = {
    "product": "unskew.logs.scorers.product",
    "blend": "unskew.logs.scorers.blend",
    "given": "unskew.logs.scorers.given",
    "levels": "unskew.logs.methods.rating.nade_scorer",
    "posterior": "unskew.logs.methods.bayes.posterior",
    "lists": "unskew.logs.methods.topn.scorer",
    "baskets": "unskew.logs.methods.topn.next_basket",
}


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Scorer:
    """Rebuild a stored scorer of any kind."""
    kind = metadata.get("scorer", "product")
    return import_module(_MODULE_BY_KIND[kind]).restored(metadata, arrays)
