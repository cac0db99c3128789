"""`unskew.plan`: how large a random sample must be."""

from collections.abc import Sequence
from typing import Unpack

from unskew.io import Column, Source
from unskew.kinds import analyses
from unskew.results.sample_plan import SamplePlan
from unskew.roles import Roles, with_role_signature


@with_role_signature
def plan(  # type: ignore[misc]  # here the role `score` takes two columns
    data: Source,
    *,
    detect: float | None = None,
    score: Sequence[Column] = (),
    **roles: Unpack[Roles],
) -> SamplePlan:
    """Say how many random rows would show a bias or a gain, and what they would cost.

    Args:
        data: A log: a path, or a pandas, Polars or Arrow table.
        detect: The difference to show: in the rate of positives for a bias, and in the metric for
            a gain. By default a tenth of the log's rate, and 2% of a constant's log loss.
        score: Two models' columns in the random rows so far. Their noise is then measured, for
            AUC too.
        **roles: What its columns are. A first `random` sample tells the cost.

    Returns:
        A plan that prints as text. Its `sizes` have the `rows` and the `cost` of each question.

    Examples:
        >>> roles = {"user": "user", "item": "item", "label": "stars", "positive": ">=4"}
        >>> list(unskew.plan(log, detect=0.05, **roles).sizes)
        ['bias', 'log_loss']
    """
    if isinstance(score, str | int):
        score = [score]
    return analyses.plan(data, roles, detect, score)
