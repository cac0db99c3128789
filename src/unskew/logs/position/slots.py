"""Whether two files number their slots alike."""

import numpy as np

from unskew.errors import DataError
from unskew.logs.data.interactions import Interactions

_NAMED = 6


def named(slots: np.ndarray) -> str:
    """Such as "slot 0" or "slots 1, 2, 3"."""
    names = [str(int(slot)) for slot in slots]
    if len(names) == 1:
        return f"slot {names[0]}"
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 2], "...", names[-1]]
    return f"slots {', '.join(names)}"


def in_slots_of_log(random: Interactions, slots: np.ndarray) -> Interactions:
    """The random rows in the log's slots. Their lists may be longer or shorter, but not shifted."""
    theirs = np.unique(random.extras["position"])
    if {theirs[0], slots[0]} == {0, 1} and theirs[-1] - theirs[0] == slots[-1] - slots[0]:
        raise DataError(
            f"The random rows have {named(theirs)}, and the log has {named(slots)}. Count the "
            "slots of both from the same number."
        )
    return random[np.isin(random.extras["position"], slots)]
