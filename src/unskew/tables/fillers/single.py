"""Single imputation of a user's table: one prediction for each missing value, in its units."""

import numpy as np

from unskew.progress import Progress
from unskew.tables.data.panel import Panel, rows_of
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.scale import VariableScale
from unskew.tables.fillers import filler_class, sample_rows
from unskew.tables.readers.wide import Wide

_AUTO_CANDIDATES = ("mean", "softimpute", "mice", "knn")
_MAX_TRIAL_ROWS = 3000
_HELD_OUT_SHARE = 0.1


def impute_single(wide: Wide, method: str, seed: int, progress: Progress) -> tuple[str, np.ndarray]:
    """Return the method that was used, and the filled variables × rows. Empty ones stay empty."""
    profile = PanelProfile.of(Panel(wide.values, rows_of(wide.table.frame.index), wide.layout))
    columns = profile.encode(wide.values[:, 0])
    if method == "auto":
        method = _choose_method(columns, seed, progress)
    progress(f"filling by {method}", 0, None)
    filled = filler_class(method).fit(columns, seed)(columns)

    values = np.stack([measurements.values for measurements in wide.read.values()])
    for index, (variable, scale) in enumerate(zip(values, profile.scales, strict=True)):
        if scale.share:
            is_missing = np.isnan(variable)
            predictions = filled[is_missing][:, profile.variable_of_column == index]
            variable[is_missing] = _decode(predictions, variable[~is_missing], scale)
    return method, values


def _choose_method(columns: np.ndarray, seed: int, progress: Progress) -> str:
    """Return the method that best restores a random sample of held-out cells."""
    sample = sample_rows(columns, _MAX_TRIAL_ROWS, seed)
    held_out = np.random.default_rng(seed).random(sample.shape) < _HELD_OUT_SHARE
    training = np.where(held_out, np.nan, sample)

    errors = {}
    for done, name in enumerate(_AUTO_CANDIDATES):
        progress(f"trying {name}", done, len(_AUTO_CANDIDATES))
        filled = filler_class(name).fit(training, seed)(training)
        errors[name] = np.nansum((filled - sample)[held_out] ** 2)
    return min(errors, key=lambda name: errors[name])


def _decode(predictions: np.ndarray, observed: np.ndarray, scale: VariableScale) -> np.ndarray:
    """Turn one variable's encoded predictions into its levels, or numbers in its observed range."""
    if scale.levels is not None:
        # The last column stands for all rare levels, and so names none.
        return np.array(scale.levels, float)[predictions[:, :-1].argmax(1)]

    support = np.unique(observed)
    values = scale.mean + scale.deviation * predictions[:, 0].astype(float)
    values = values.clip(support[0], support[-1])
    if len(support) == 2:
        return support[(values > support.mean()).astype(int)]
    # Further digits would be single precision's noise.
    return np.array([float(f"{value:.7g}") for value in values])
