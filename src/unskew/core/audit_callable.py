"""The sparsity audit of anyone's model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.audit import Audit, audit
from unskew.errors import DataError


def audit_callable(
    predict: Callable[[Any], Any], rows: Any, targets: Any, groups: Any, seed: int
) -> Audit:
    """`predict` gets the rows as they were given, with NaN in place of each hidden value."""
    is_tensor = hasattr(rows, "masked_fill")
    if not (is_tensor or isinstance(rows, pd.DataFrame)):
        try:
            rows = np.asarray(rows)
            rows = rows if rows.dtype.kind == "f" else rows.astype(float)
        except (TypeError, ValueError):
            raise DataError(
                "Give the rows as a frame, an array or a tensor, with NaN for gaps."
            ) from None
    observed = ~rows.isnan().cpu().numpy() if is_tensor else np.asarray(pd.notna(rows))
    if observed.ndim < 2:
        raise DataError(
            "The rows have one axis. Give a row for each case and a column for each value."
        )
    for name, column in ("targets", targets), ("groups", groups):
        if column is not None and np.size(np.asarray(column)) != len(rows):
            raise DataError(f"There are {len(rows):,} rows, so give that many {name}.")

    def hidden(kept: np.ndarray) -> Any:
        if is_tensor:
            return rows.masked_fill(rows.new_tensor(kept) == 0, np.nan)
        return rows.where(kept) if isinstance(rows, pd.DataFrame) else np.where(kept, rows, np.nan)

    def scores(kept: np.ndarray) -> np.ndarray:
        result = predict(hidden(kept))
        return np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)

    targets = None if targets is None else np.asarray(targets, float).ravel()
    units = None if groups is None else np.asarray(groups).astype(str).ravel()
    return audit(scores, observed, targets, units, seed)
