"""The rating methods."""

from unskew.logs.methods.rating.autorec import AUTOREC_METHODS
from unskew.logs.methods.rating.nade import NADE_METHODS
from unskew.logs.methods.rating.offsets import OFFSETS

RATING_METHODS = (OFFSETS, *AUTOREC_METHODS, *NADE_METHODS)
