"""Run the sparsity audit on any function of a frame, an array or a tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.audit import Audit, audit
from unskew.errors import DataError


def audit_callable(
    predict: Callable[[Any], Any], rows: Any, targets: Any, groups: Any, seed: int
) -> Audit:
    """Audit a function that takes rows like `rows`, with NaN in place of each hidden value."""
    if _is_tensor(rows):
        observed = ~rows.isnan().cpu().numpy()
    else:
        if not isinstance(rows, pd.DataFrame):
            rows = _as_float_array(rows)
        observed = np.asarray(pd.notna(rows))

    if observed.ndim < 2:
        raise DataError(
            "The rows have one axis. Give a row for each case and a column for each value."
        )
    for name, column in ("targets", targets), ("groups", groups):
        if column is not None and np.size(np.asarray(column)) != len(rows):
            raise DataError(f"There are {len(rows):,} rows, so give that many {name}.")

    def predict_masked(mask: np.ndarray) -> np.ndarray:
        predictions = predict(_masked(rows, mask))
        if hasattr(predictions, "detach"):
            predictions = predictions.detach().cpu()
        return np.asarray(predictions)

    if targets is not None:
        targets = np.asarray(targets, float).ravel()
    if groups is not None:
        groups = np.asarray(groups).astype(str).ravel()
    return audit(predict_masked, observed, targets, groups, seed)


def _is_tensor(rows: Any) -> bool:
    # Duck typing, so that auditing a scikit-learn model imports no torch.
    return hasattr(rows, "masked_fill")


def _as_float_array(rows: Any) -> np.ndarray:
    try:
        array = np.asarray(rows)
        if array.dtype.kind != "f":
            array = array.astype(float)
    except (TypeError, ValueError):
        raise DataError(
            "Give the rows as a frame, an array or a tensor, with NaN for gaps."
        ) from None
    return array


def _masked(rows: Any, mask: np.ndarray) -> Any:
    """Return the rows in their own type, with NaN wherever the mask is false."""
    if _is_tensor(rows):
        return rows.masked_fill(rows.new_tensor(mask) == 0, np.nan)
    if isinstance(rows, pd.DataFrame):
        return rows.where(mask)
    return np.where(mask, rows, np.nan)
