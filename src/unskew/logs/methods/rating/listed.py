"""The rating methods."""

from unskew.logs.methods.rating.autorec import autorec
from unskew.logs.methods.rating.nade import SIDES, nade
from unskew.logs.methods.rating.offsets import OFFSETS

RATING_METHODS = (
    OFFSETS,
    *(autorec(side, sn) for side in ("item", "user") for sn in (False, True)),
    *(nade(name, sn) for name in SIDES for sn in (False, True)),
)
