"""The rating methods."""

from dataclasses import replace

from unskew.core.method import Access
from unskew.logs.methods.rating.autorec import AUTOREC_METHODS
from unskew.logs.methods.rating.nade import NADE_METHODS
from unskew.logs.methods.rating.offsets import OFFSETS

_NETWORKS = (
    replace(method, access=lambda settings: Access.POOLED)
    for method in (*AUTOREC_METHODS, *NADE_METHODS)
)
RATING_METHODS = (OFFSETS, *_NETWORKS)
