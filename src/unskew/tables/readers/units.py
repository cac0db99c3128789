"""Values that lie far outside training's range, as those in other units do."""

from collections.abc import Sequence

import numpy as np

from unskew.errors import DataError
from unskew.io.schema import UNKNOWN_LEVEL
from unskew.tables.data.panel import Panel
from unskew.tables.data.scale import VariableScale

_FEWEST_VALUES = 5
_MOST_LEVELS = 20
_FEWEST_TO_COMPARE = 10
_OFTEN = 0.1
_OTHER_UNIT = 15
"""Selection alone hardly moves both a variable's median and its ninth decile by this factor."""
_FAR_FOR_A_FILE = 1
_FAR_FOR_A_ROW = 5
"""In ranges of the training values. A single real case may lie far further out than most."""


def out_of_range(panel: Panel, scales: Sequence[VariableScale]) -> np.ndarray:
    """Mark the rows that have a value far from any that training saw."""
    is_far = np.zeros(len(panel), np.bool_)
    for position in measured_variables(panel, scales):
        is_far |= far_rows(panel.values[..., position], scales[position])
    return is_far


def far_rows(values: np.ndarray, scale: VariableScale) -> np.ndarray:
    """Mark the rows of one variable's rows × steps that have a value far from training's."""
    return np.asarray(_are_far(values, scale, _FAR_FOR_A_ROW).any(1))


def require_same_units(panel: Panel, scales: Sequence[VariableScale]) -> None:
    """Refuse a file in which most values of some column are far from training's, or unknown."""
    if findings := list(other_units(panel, scales).values()):
        raise DataError(
            f"These rows may be in other units or codes: {'; '.join(findings[:10])}. "
            "Convert them, or pass --force if they are right."
        )


def other_units(panel: Panel, scales: Sequence[VariableScale]) -> dict[str, str]:
    """Find the variables that seem to be in other units or codes, each with the evidence."""
    findings = {}
    for position in measured_variables(panel, scales):
        values = panel.values[..., position]
        values = values[~np.isnan(values)]
        scale = scales[position]
        if len(values) >= _FEWEST_VALUES and _are_far(values, scale, _FAR_FOR_A_FILE).mean() > 0.5:
            name = panel.layout.variables[position].name
            findings[name] = (
                f"{name!r} is near {np.median(values):.4g}, and "
                f"ran from {scale.low:.4g} to {scale.high:.4g} in training"
            )
        elif _is_a_recoded_flag(values, scale):
            name = panel.layout.variables[position].name
            findings[name] = (
                f"{name!r} was only ever {scale.low:g} or {scale.high:g} in training, and here "
                f"runs from {values.min():g} to {values.max():g}"
            )
    for position, variable in enumerate(panel.layout.variables):
        codes = panel.values[..., position]
        codes = codes[~np.isnan(codes)]
        is_unknown = codes == UNKNOWN_LEVEL
        # Where training's categories were many, such as postcodes, new ones are no surprise.
        has_few_levels = 0 < len(variable.levels or ()) <= _MOST_LEVELS
        if has_few_levels and len(codes) >= _FEWEST_VALUES and is_unknown.mean() > 0.5:
            findings[variable.name] = (
                f"{variable.name!r} mostly lacks training's {variable.description}"
            )
    return findings


def are_on_other_scales(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether two files' values of a column never meet, or differ as a change of unit would."""
    samples = [values[~np.isnan(values)] for values in (ours, theirs)]
    if min(map(len, samples)) < _FEWEST_TO_COMPARE:
        return False
    if samples[0].min() > samples[1].max() or samples[1].min() > samples[0].max():
        return True

    sizes = [np.abs(values[values != 0]) for values in samples]
    if min(len(np.unique(values)) for values in sizes) < _FEWEST_TO_COMPARE:
        return False
    smaller, larger = sorted((np.quantile(values, [0.5, 0.9]) for values in sizes), key=sum)
    return bool((larger > _OTHER_UNIT * smaller).all())


def measured_variables(panel: Panel, scales: Sequence[VariableScale]) -> list[int]:
    """List the variables that have a range. Dates and counts of events rightly outgrow theirs."""
    counted = panel.layout.grid.counted if panel.layout.grid else []
    return [
        position
        for position, (variable, scale) in enumerate(
            zip(panel.layout.variables, scales, strict=True)
        )
        if variable.levels is None
        and not (variable.is_date or variable.name in counted)
        and scale.share > 0
        and scale.high > scale.low
    ]


def _is_a_recoded_flag(values: np.ndarray, scale: VariableScale) -> bool:
    """Whether a variable of two values, such as 0 and 1, now often lies outside them."""
    # Only a variable that is always at one end of its range has this much variance.
    greatest_variance = (scale.mean - scale.low) * (scale.high - scale.mean)
    if not np.isclose(scale.deviation**2, greatest_variance, rtol=1e-4, atol=0):
        return False
    n_outside = np.count_nonzero((values < scale.low) | (values > scale.high))
    return bool(n_outside >= max(_FEWEST_VALUES, _OFTEN * len(values)))


def _are_far(values: np.ndarray, scale: VariableScale, ranges: float) -> np.ndarray:
    reach = ranges * (scale.high - scale.low)
    is_far = (values > scale.high + reach) | (values < scale.low - reach)
    # A smaller unit cannot take a positive measure below zero, so there it is a matter of ratio.
    if scale.low > 0:
        is_far |= (values > 0) & (values < min(scale.low / 2, scale.mean / 10))
    return is_far
