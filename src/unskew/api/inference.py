"""Fill gaps."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from unskew.core.imputed import Imputed
from unskew.kinds import readers
from unskew.progress import Progress, silent
from unskew.roles import Roles, showing_roles


@showing_roles
def impute(
    data: Any,
    *,
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    **roles: Unpack[Roles],
) -> Imputed:
    """Fill a table's gaps or, with `counts=True`, a count matrix's zeros.

    Args:
        data: A path, a table in memory, a matrix or an AnnData.
        method: Such as `mice` for a table, or `autoimpute-sn` for counts.
        settings: For counts, those that you fix.
        out: For counts, a file to write a block at a time, so that the result need not fit in
            memory.
        seed: The same seed gives the same values.
        device: `auto`, `cpu` or `cuda`.
        progress: Called with what is being done, how much is done, and the total.
        **roles: What the columns are. Those that have a role are neither read nor filled.

    Returns:
        The filled values, and what was done.

    Example:
        >>> filled = unskew.impute(visits, id="visit", label="died", method="mean").values
        >>> int(filled.isna().sum().sum())
        0
    """
    from unskew.core.searching import Job
    from unskew.kinds.tasks import TASKS

    job, (reader, given) = Job.final(seed, device, progress), readers.reader_for(roles)
    path = None if out is None else Path(out)
    return TASKS[reader.task].impute(data, given, method, settings or {}, path, job)
