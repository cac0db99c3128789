"""The methods for counts. `auto` is an average of some of the others."""

from functools import partial

from pydantic import Field

from unskew.models.counts import autoimpute
from unskew.models.counts.baselines import GENE_MEAN, LOW_RANK
from unskew.models.counts.problem import CountsSettings
from unskew.models.method import Arm, Method


class AutoSettings(CountsSettings):
    budget: float = Field(600, gt=0)
    """In seconds. Once half of it is spent, no further member starts."""
    rank: int | None = Field(None, ge=1)
    hidden: int | None = Field(None, ge=1)
    steps: int | None = Field(None, ge=1)
    """These three go to the members that have them."""


_MEMBERS = LOW_RANK, autoimpute.NORMALISED, autoimpute.SCALED
"""The quickest is first, so that a short budget still has it."""

AUTO = Method("auto", AutoSettings, LOW_RANK.learner, LOW_RANK.bytes_needed, "genes")
METHODS = GENE_MEAN, LOW_RANK, autoimpute.PLAIN, autoimpute.NORMALISED, autoimpute.SCALED, AUTO


def members_of(arm: Arm) -> list[Arm]:
    if not isinstance(arm.settings, AutoSettings):
        return [arm]
    shared = partial(arm.settings.model_dump, exclude_none=True)
    return [method.arm(shared(include=set(method.settings.model_fields))) for method in _MEMBERS]
