"""The methods for counts. `auto` is an average of some of the others."""

from typing import Any

from pydantic import Field

from unskew.core.auto import AutoSettings, Member
from unskew.core.method import Method
from unskew.counts.methods.autoimpute import NORMALISED, PLAIN, SCALED
from unskew.counts.methods.baselines import GENE_MEAN, LOW_RANK
from unskew.counts.problem import CountsProblem, CountsSettings


class CountsAutoSettings(AutoSettings, CountsSettings):
    """The settings of `auto` for counts."""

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
    """List the members of `auto`, the quickest first, so that a short budget still has one."""
    # Rough seconds for one fit, at the members' default settings unless others are given.
    cells, genes = problem.shape
    rank = settings.rank or 32
    hidden = settings.hidden or 64
    steps = settings.steps or 300
    low_rank_seconds = 0.1 + 1e-8 * min(cells * genes, 2e7) * rank
    step_seconds = 2e-3 + 1.5e-9 * min(cells, 256) * problem.cells.values.nnz / cells * hidden
    network_seconds = steps * step_seconds

    options = settings.model_dump(exclude_none=True)

    def member(method: Method[CountsProblem, Any], seconds: float) -> Member[CountsProblem, Any]:
        fields = method.settings.model_fields
        passed_on = {name: value for name, value in options.items() if name in fields}
        return Member(method.candidate(passed_on), seconds, searched=True)

    return [
        member(LOW_RANK, low_rank_seconds),
        member(NORMALISED, network_seconds),
        member(SCALED, network_seconds),
    ]
