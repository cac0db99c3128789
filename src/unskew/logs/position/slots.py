"""Check that two files number their slots alike."""

import numpy as np

from unskew.errors import DataError
from unskew.logs.data.interactions import Interactions

_MOST_NAMED = 6


def describe_slots(slots: np.ndarray) -> str:
    """Name slots for a message, such as "slot 0" or "slots 1, 2, 3"."""
    names = [str(int(slot)) for slot in slots]
    if len(names) == 1:
        return f"slot {names[0]}"
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 2], "...", names[-1]]
    return f"slots {', '.join(names)}"


def in_slots_of_log(random: Interactions, slots: np.ndarray) -> Interactions:
    """Return the random rows in the log's slots. Refuse slots from 0 beside slots from 1."""
    random_slots = np.unique(random.extras["position"])
    if {random_slots[0], slots[0]} == {0, 1} and np.ptp(random_slots) == np.ptp(slots):
        raise DataError(
            f"The random rows have {describe_slots(random_slots)}, and the log has "
            f"{describe_slots(slots)}. Count "
            "the slots of both from the same number."
        )
    return random[np.isin(random.extras["position"], slots)]
