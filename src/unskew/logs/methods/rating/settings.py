"""The settings that AutoRec and CF-NADE share, as networks that read a row of ratings."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from pydantic import Field

from unskew.core.method import Searched
from unskew.logs.data.profile import LogProfile
from unskew.logs.methods.problem import LogProblem
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.training.loop import Schedule

RowSide: TypeAlias = Literal["user", "item"]
"""Whose ratings make a row."""


class RowSettings(Schedule):
    """The settings of a network that reads rows of ratings."""

    epochs: int = Field(100, ge=1)
    """Steps of Adam, each on the whole log."""
    hidden: int | None = Field(None, ge=1)
    """Units in a layer: 500 for AutoRec and 128 otherwise, or fewer if ids have few ratings."""
    penalty: Searched = None
    """λ, on the squared weights."""

    default_units: ClassVar[int]

    def units(self, problem: LogProblem) -> int:
        """Return `hidden`, or by default a number of units that the ratings can support."""
        if self.hidden:
            return self.hidden
        # Below 10 ratings for each id, the default shrinks in proportion.
        supported = math.ceil(self.default_units / 10 * len(problem.log) / sum(problem.shape))
        return min(self.default_units, supported)


def row_matrix_shape(problem: LogProblem, rows: RowSide) -> tuple[int, int]:
    """Return the shape of the rating matrix whose rows are the users, or the items."""
    n_users, n_items = problem.shape
    if rows == "item":
        return n_items, n_users
    return n_users, n_items


def sparsity_norm_of(
    settings: Mapping[str, Any], profile: LogProfile, rows: RowSide
) -> SparsityNorm | None:
    """Return the Sparsity Normalization layer of an `-sn` method, and None for any other."""
    if "k" not in settings:  # only the -sn methods have this setting
        return None
    if settings["k"]:
        return SparsityNorm(settings["k"])
    if rows == "item":
        return SparsityNorm(profile.items.mean)
    return SparsityNorm(profile.users.mean)
