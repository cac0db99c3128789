"""What the networks that read a row of ratings share."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from pydantic import Field

from unskew.core.method import Searched
from unskew.logs.data.profile import LogProfile
from unskew.logs.methods.problem import LogProblem
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.training.loop import Schedule

Rows: TypeAlias = Literal["user", "item"]
"""Whose ratings make a row."""


class RowSettings(Schedule):
    epochs: int = Field(100, ge=1)
    """Steps of Adam, each on the whole log."""
    hidden: int | None = Field(None, ge=1)
    """Units in a layer: 500 for AutoRec and 128 otherwise, or fewer if ids have few ratings."""
    penalty: Searched = None
    """λ, on the squared weights."""

    usual_units: ClassVar[int]

    def units(self, problem: LogProblem) -> int:
        """By default the usual number, or fewer where ids have too few ratings to fill them."""
        enough = math.ceil(self.usual_units / 10 * len(problem.log) / sum(problem.shape))
        return self.hidden or min(self.usual_units, enough)


def norm_of(settings: Mapping[str, Any], profile: LogProfile, rows: Rows) -> SparsityNorm | None:
    """Only the -sn methods have the setting `k`."""
    if "k" not in settings:
        return None
    return SparsityNorm(settings["k"] or (profile.items if rows == "item" else profile.users).mean)
