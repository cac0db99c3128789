"""Route `impute`, `estimate`, `value`, `weights` and `plan` to the reader that serves them.

They enter by a reader and not by a task, because a task imports torch and most of them need none.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from unskew.core.model import Model
from unskew.core.reader import ImputeRequest, Reader, WeightRequest
from unskew.errors import ConfigError
from unskew.io import Column
from unskew.kinds.proposal import may_be_counts
from unskew.kinds.readers import COUNTS, LOGS, TABLES, reader_for
from unskew.progress import Progress
from unskew.results.analysis import Analysis
from unskew.results.imputed import Imputed
from unskew.results.regression import Regression
from unskew.results.sample_plan import SamplePlan
from unskew.results.valuation import Valuation


def impute(data: Any, roles: Mapping[str, Any], request: ImputeRequest) -> Imputed:
    """Fill a table or a count matrix. The roles decide which it is."""
    if request.model is not None:
        if request.model.task != COUNTS.task:
            raise ConfigError(f"A {request.model.task} model imputes nothing. Use `predict`.")
        if request.method != "auto" or request.settings:
            raise ConfigError("--model is fitted already, so it takes no --method or --set.")
        roles = {**roles, "counts": True}
    reader, roles = reader_for(roles)
    if reader is TABLES and may_be_counts(data, roles):
        raise ConfigError(
            "This looks like a count matrix, whose zeros are no gaps in a table. To denoise it, "
            "give --counts. If it is a table, name its --id or its --label."
        )
    _require_table(reader, request.table_options)
    return reader.impute(data, roles, request)


def estimate(
    data: Any,
    roles: Mapping[str, Any],
    analysis: Analysis,
    about_population: Mapping[str, Any],
    progress: Progress,
) -> Regression:
    """Fit a regression to a table with gaps."""
    return TABLES.estimate(data, roles, analysis, about_population, progress)


def value(
    log: Any, roles: Mapping[str, Any], model: Model | None, policy: Any, seed: int
) -> Valuation:
    """Estimate what a model or a policy would have earned on a log."""
    return LOGS.value(log, roles, model, policy, seed)


def weights(data: Any, roles: Mapping[str, Any], request: WeightRequest) -> pd.DataFrame:
    """Weight some rows. The roles decide what kind they are, and what they must stand for."""
    reader, roles = reader_for(roles)
    _require_table(reader, request.table_options)
    return reader.weights(data, roles, request)


def plan(
    data: Any, roles: Mapping[str, Any], detect: float | None, scores: Sequence[Column]
) -> SamplePlan:
    """Size a log's random sample."""
    reader, roles = reader_for(roles)
    if reader is not LOGS:
        raise ConfigError("A plan is for a log's random sample. Give --user and --item.")
    return LOGS.plan(data, roles, detect, scores)


def _require_table(reader: Reader, table_options: Mapping[str, Any]) -> None:
    if table_options and reader is not TABLES:
        option = next(iter(table_options)).replace("_", "-")
        raise ConfigError(f"--{option} is for tables, and this is read as {reader.description}.")
