"""The methods for counts. `auto` is an average of some of the others."""

from typing import Any

from pydantic import Field

from unskew.core.auto import AutoSettings, Member
from unskew.core.method import Method
from unskew.counts.methods.autoimpute import NORMALISED, PLAIN, SCALED
from unskew.counts.methods.baselines import GENE_MEAN, NONE
from unskew.counts.methods.low_rank import LOW_RANK
from unskew.counts.methods.neighbours import NEIGHBOURS
from unskew.counts.methods.pca import PCA
from unskew.counts.problem import CountsProblem, CountsSettings


class CountsAutoSettings(AutoSettings, CountsSettings):
    """The settings of `auto` for counts."""

    rank: int | None = Field(None, ge=1)
    """Passed on to `pca` or `low-rank`."""
    hidden: int | None = Field(None, ge=1)
    """Passed on to the networks, which are members if zeros are missing."""
    steps: int | None = Field(None, ge=1)
    """Passed on to the networks, which are members if zeros are missing."""


AUTO: Method[CountsProblem, Any] = Method("auto", CountsAutoSettings, None)
METHODS = NONE, GENE_MEAN, NEIGHBOURS, PCA, LOW_RANK, PLAIN, NORMALISED, SCALED, AUTO


def members_for(
    problem: CountsProblem, settings: CountsAutoSettings
) -> list[Member[CountsProblem, Any]]:
    """List the members of `auto`, the quickest first, so that a short budget still has one."""
    options = settings.model_dump(exclude_none=True)

    def member(method: Method[CountsProblem, Any], seconds: float) -> Member[CountsProblem, Any]:
        fields = method.settings.model_fields
        passed_on = {name: value for name, value in options.items() if name in fields}
        return Member(method.candidate(passed_on), seconds, searched=True)

    # Costs are rough seconds for one fit, at the members' default settings unless others are given.
    cells, genes = problem.shape
    if problem.zeros == "measured":
        seconds = 0.1 + 1e-7 * problem.n_values
        return [member(PCA, seconds), member(NEIGHBOURS, seconds)]

    rank = settings.rank or 32
    hidden = settings.hidden or 64
    steps = settings.steps or 300
    low_rank_seconds = 0.1 + 1e-8 * min(cells * genes, 2e7) * rank
    step_seconds = 2e-3 + 1.5e-9 * min(cells, 256) * problem.n_values / cells * hidden
    return [
        member(LOW_RANK, low_rank_seconds),
        member(NORMALISED, steps * step_seconds),
        member(SCALED, steps * step_seconds),
    ]
