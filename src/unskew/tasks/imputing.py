"""Fill a user's table or count matrix."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from unskew.errors import ConfigError
from unskew.models.counts.model import CountsModel
from unskew.models.searching import Job
from unskew.readers.given import kind_of
from unskew.readers.panels import TableRoles
from unskew.tasks import counts
from unskew.tasks.panels.imputation import impute_table
from unskew.tasks.single import fit_one


def impute_any(
    data: Any,
    given: Mapping[str, Any],
    method: str,
    settings: Mapping[str, Any],
    out: Path | None,
    job: Job,
) -> tuple[Any, Any, dict[str, Any]]:
    """The values, a mask of those that were filled, and facts with a `sentence`."""
    kind, roles = kind_of(given)
    if kind == "files":
        raise ConfigError("A log is filled by a model's scores. Use `unskew fit` and `predict`.")
    if kind == "counts":
        facts = counts.impute_counts(
            data,
            out,
            lambda read: cast("CountsModel", fit_one(read, [], method, settings, job)),
            roles.get("layer"),
            roles.get("cells"),
            job.progress,
        )
        return facts.pop("imputed", None), None, facts
    if settings or out:
        raise ConfigError("Filling a table takes no settings, and returns its result. Omit them.")
    columns = TableRoles.parse(roles, "Column roles")
    values, filled, method = impute_table(data, columns, method, job.seed, job.progress)
    cells = int(filled.to_numpy().sum())
    sentence = f"{cells:,} cells of {len(values):,} rows are filled, by {method}."
    return (
        values,
        filled,
        {"method": method, "rows": len(values), "filled": cells, "sentence": sentence},
    )
