"""What a column's gaps may hold: bounds, an order of categories, or a function of other columns."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import cells
from unskew.io.cells import level_key
from unskew.tables.data.study import Bounds, Derivation, Study
from unskew.tables.formulas.expressions import interpret, observed_values, parse_syntax

_MAX_POINTS_OF_A_SCALE = 11
"""As from 0 to 10."""
_MIN_ROWS_PER_POINT = 3
_CEILINGS = (1, 100)
"""Of shares and of percentages."""
_NEAR_CEILING = 0.8
_MAX_DISAGREEMENT = 0.05
"""Between a derived column and its rule, in standard deviations. It allows for rounding."""
_BISECTIONS = 60


def possible_range(study: Study, column: int, is_count: bool = False) -> Bounds:
    """Return the bounds that the user stated, or else those that the observed values suggest."""
    if column in study.bounds:
        return study.bounds[column]
    support = study.support[column]
    if is_count:
        return Bounds(0, np.inf)
    if is_rating_scale(study, column):
        return Bounds(support[0], support[-1])
    if support[0] < 0:
        return Bounds(-np.inf, np.inf)
    for ceiling in _CEILINGS:
        if _NEAR_CEILING * ceiling <= support[-1] <= ceiling and column not in study.limits:
            return Bounds(0, ceiling)
    return Bounds(0, np.inf)


def is_rating_scale(study: Study, column: int) -> bool:
    """Test whether a column has only a few whole numbers, as a scale from 1 to 5 has."""
    support = study.support[column]
    if len(support) > _MAX_POINTS_OF_A_SCALE or column in study.limits or (support % 1).any():
        return False
    return len(study.observed_rows(column)) >= _MIN_ROWS_PER_POINT * len(support)


def declare_bounds(study: Study, rules: Iterable[str]) -> Study:
    """Add rules such as `score=0:100`, `dose=0:` or `stage=mild<moderate<severe`."""
    for rule in rules:
        name, _, text = rule.partition("=")
        if ":" not in text and "<" not in text:
            raise _bounds_error(rule)
        column = study.column_index(name, "--bounds")
        if study.levels[column] is None:
            bounds = _read_bounds(rule, text, study, column)
            study = replace(study, bounds={**study.bounds, column: bounds})
        else:
            study = _with_order(study, column, text.split("<"))
    return study


def declare_derivations(study: Study, rules: Iterable[str]) -> Study:
    """Add rules such as `bmi=weight/height^2`. A column that the table lacks is added to it."""
    for rule in rules:
        name, _, text = rule.partition("=")
        name = name.strip("` ")
        if not name or not text.strip():
            raise ConfigError(f"Cannot use --derive {rule!r}. Write it like 'bmi=kg/m^2'.")
        expression = interpret(parse_syntax(text), study)
        observed_values(expression, study)  # refuses undefined values
        if level_key(name) not in map(level_key, study.names):
            study = study.with_column(name, np.full(len(study), np.nan))

        column = study.column_index(name, "--derive")
        is_source = any(column in earlier.sources for earlier in study.derivations.values())
        if column in expression.variables or column in study.derivations or is_source:
            raise ConfigError(
                f"--derive {rule!r}: derive each column once, and before any that follows from it."
            )
        if column in study.bounds:
            raise ConfigError(
                f"--bounds cannot hold {name!r}, which is derived. Bound "
                f"{study.format_columns(sorted(expression.variables))} instead."
            )
        if study.levels[column] is not None or column in study.limits:
            raise ConfigError(f"--derive {rule!r}: {name!r} must hold plain numbers.")
        derivation = Derivation(expression.variables, expression)
        _require_agreement(study, column, derivation, rule)
        study = with_derivation(study, column, derivation)
    return study


def with_derivation(study: Study, column: int, derivation: Derivation) -> Study:
    """Make a column passive, and fill the cells that the rule alone decides."""
    values = study.values.copy()
    is_empty = study.gaps[sorted(derivation.sources - study.derivations.keys())]
    is_solvable = ~np.isnan(values[column]) & (is_empty.sum(0) == 1)
    for source in derivation.sources - study.derivations.keys():
        rows = is_solvable & study.gaps[source]
        if study.levels[source] is None and source not in study.limits and rows.any():
            values[source, rows] = _solve(study, derivation, column, source, rows)
    study = replace(study, derivations={**study.derivations, column: derivation})
    return replace(study, values=study.with_derived(values))


def _solve(
    study: Study, derivation: Derivation, column: int, source: int, rows: np.ndarray
) -> np.ndarray:
    """Find by bisection the source that gives the derived column's value, or NaN if none does."""
    values = {at: study.values[at, rows] for at in derivation.sources}
    wanted = study.values[column, rows]

    def error(guess: np.ndarray) -> np.ndarray:
        return derivation.compute(values | {source: guess}) - wanted

    support = study.support[source]
    reach = np.ptp(support)
    lowest = support[0] - reach
    if support[0] > 0:
        lowest = max(lowest, support[0] / 100)  # a ratio has a pole at zero
    low = np.full(len(wanted), lowest)
    high = np.full(len(wanted), support[-1] + reach)
    is_bracketed = error(low) * error(high) < 0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_below = error(middle) * error(low) > 0
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    is_root = is_bracketed & np.isclose(error(high), 0, atol=1e-9 * np.abs(wanted).max())
    return np.where(is_root, high.round(10), np.nan)


def _require_agreement(study: Study, column: int, derivation: Derivation, rule: str) -> None:
    """Refuse a rule that the observed cells contradict, as one with the wrong units does."""
    errors = np.abs(derivation.compute(study.values) - study.values[column])
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return
    rounding = 0.5 * np.all(study.support[column] % 1 == 0)
    if np.median(errors) > max(_MAX_DISAGREEMENT * np.nanstd(study.values[column]), rounding):
        raise DataError(
            f"--derive {rule!r} is typically {np.median(errors):.3g} off the observed values of "
            f"{study.names[column]!r}. Check the rule, and the units."
        )


def _read_bounds(rule: str, text: str, study: Study, column: int) -> Bounds:
    ends = [end.strip() for end in text.split(":")]
    if len(ends) != 2:
        raise _bounds_error(rule)
    numbers = [-np.inf, np.inf]
    for side, end in enumerate(ends):
        if end and end.lstrip("+-") != "inf":
            numbers[side] = float(cells.parse([end], words=False)[0][0])
    bounds = Bounds(*numbers)
    if not bounds.low < bounds.high:
        raise _bounds_error(rule)

    support = study.support[column]
    outside = support[(support < bounds.low) | (support > bounds.high)]
    if len(outside):
        raise DataError(
            f"--bounds {rule!r}: the table has {outside[0]:g}. Widen the bounds, or name that "
            "value as a gap with --missing."
        )
    if column in study.limits:
        low, high = study.limits[column].T
        if (high <= bounds.low).any() or (low >= bounds.high).any():
            raise DataError(
                f"--bounds {rule!r} leaves no room beyond a limit such as <5. Widen it."
            )
    return bounds


def _with_order(study: Study, column: int, texts: list[str]) -> Study:
    """Renumber a column's categories from low to high."""
    levels = study.levels[column] or []
    keys = [level_key(level) for level in levels]
    wanted = [level_key(text) for text in texts]
    if len(set(wanted)) < len(wanted) or not set(keys) <= set(wanted):
        name = study.names[column]
        raise ConfigError(
            f"--bounds: name each category of {name!r} once, from low to high, as in "
            f"'{name}={'<'.join(levels)}'."
        )
    order = np.argsort([wanted.index(key) for key in keys])
    values = study.values.copy()
    observed = ~np.isnan(values[column])
    values[column, observed] = np.argsort(order)[values[column, observed].astype(int)]
    all_levels = list(study.levels)
    all_levels[column] = [levels[at] for at in order]
    return replace(study, values=values, levels=all_levels, ordered=study.ordered | {column})


def _bounds_error(rule: str) -> ConfigError:
    return ConfigError(
        f"Cannot use --bounds {rule!r}. Write it like 'score=0:100', 'dose=0:' or, for categories, "
        "'stage=mild<moderate<severe'."
    )
