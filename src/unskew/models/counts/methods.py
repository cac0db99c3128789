"""The methods for counts. `auto` is an average of some of the others."""

from pydantic import Field

from unskew.models.counts import autoimpute
from unskew.models.counts.baselines import GENE_MEAN, LOW_RANK
from unskew.models.counts.problem import CountsSettings
from unskew.models.method import Arm, Method


class AutoSettings(CountsSettings):
    budget: float = Field(600, gt=0)
    """In seconds. Once half of it is spent, no further member starts."""


_MEMBERS = GENE_MEAN, LOW_RANK, autoimpute.NORMALISED, autoimpute.SCALED
"""The quickest are first, so that a short budget still has them."""

AUTO = Method("auto", AutoSettings, GENE_MEAN.learner, GENE_MEAN.bytes_needed, "genes")
METHODS = GENE_MEAN, LOW_RANK, autoimpute.PLAIN, autoimpute.NORMALISED, autoimpute.SCALED, AUTO


def members_of(arm: Arm) -> list[Arm]:
    if not isinstance(arm.settings, AutoSettings):
        return [arm]
    return [method.arm(arm.settings.model_dump(exclude={"budget"})) for method in _MEMBERS]
