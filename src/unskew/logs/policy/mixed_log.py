"""Tell whether the rows that a flag marks as random are draws of the log's own policy.

A policy that explores, as `recommend --explore` does, logs one propensity for both ways in which
a slot may get an item. Its inverse is then a weight for all rows together, and wrong for either
part alone. A random arm of traffic is another policy, whose rows can test an estimate.
"""

import numpy as np

from unskew.io import Table

_TOLERANCE = 0.1
"""How far, as a share, a random arm's propensities may be from 1 / items."""


def is_mixed(table: Table) -> bool:
    """Whether the flagged rows have propensities, and not those of a draw among all items."""
    if not {"random_flag", "propensity"} <= table.columns.keys():
        return False
    propensities = table.parsed("propensity")[0][table.flags("random_flag")]
    is_filled = (propensities > 0) & (propensities <= 1)
    if not is_filled.all() or (propensities == 1).all():
        return False
    n_items = len(np.unique(table.ids("item").codes))
    return not np.allclose(propensities * n_items, 1, atol=_TOLERANCE)
