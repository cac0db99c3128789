"""The methods for counts. `auto` is an average of some of the others."""

from typing import Any

from pydantic import Field

from unskew.core.auto import AutoSettings, Member
from unskew.core.method import Method
from unskew.counts.methods.autoimpute import NORMALISED, PLAIN, SCALED
from unskew.counts.methods.baselines import GENE_MEAN, LOW_RANK
from unskew.counts.problem import CountsProblem, CountsSettings


class CountsAutoSettings(AutoSettings, CountsSettings):
    rank: int | None = Field(None, ge=1)
    """Passed on to `low-rank`."""
    hidden: int | None = Field(None, ge=1)
    """Passed on to the networks."""
    steps: int | None = Field(None, ge=1)
    """Passed on to the networks."""


AUTO: Method[CountsProblem, Any] = Method("auto", CountsAutoSettings, None)
METHODS = GENE_MEAN, LOW_RANK, PLAIN, NORMALISED, SCALED, AUTO


def members_for(
    problem: CountsProblem, settings: CountsAutoSettings
) -> list[Member[CountsProblem, Any]]:
    """The quickest is first, so that a short budget still has it."""
    (cells, genes), given = problem.shape, settings.model_dump(exclude_none=True)
    factors = 0.1 + 1e-8 * min(cells * genes, 2e7) * (settings.rank or 32)
    per_step = 2e-3 + 1.5e-9 * min(cells, 256) * problem.cells.values.nnz / cells * (
        settings.hidden or 64
    )
    network = (settings.steps or 300) * per_step
    return [
        Member(
            method.candidate({k: v for k, v in given.items() if k in method.settings.model_fields}),
            seconds,
            searched=True,
        )
        for method, seconds in ((LOW_RANK, factors), (NORMALISED, network), (SCALED, network))
    ]
