"""Methods that predict a rating."""

from unskew.logs.rating.autorec import autorec
from unskew.logs.rating.nade import SIDES, nade
from unskew.logs.rating.offsets import OFFSETS

METHODS = (
    OFFSETS,
    *(autorec(side, sn) for side in ("item", "user") for sn in (False, True)),
    *(nade(name, sn) for name in SIDES for sn in (False, True)),
)
