"""Methods that predict a rating."""

from unskew.models.rating.autorec import autorec
from unskew.models.rating.nade import SIDES, nade
from unskew.models.rating.offsets import OFFSETS

METHODS = (
    OFFSETS,
    *(autorec(side, sn) for side in ("item", "user") for sn in (False, True)),
    *(nade(name, sn) for name in SIDES for sn in (False, True)),
)
