"""From named columns of cells to a panel's variables, in a table and in events alike."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from unskew.errors import DataError, suggest
from unskew.io import Column, Table
from unskew.io.cells import level_key
from unskew.io.conventions import EVERY
from unskew.io.inference import Declared, Inferred, infer_columns
from unskew.io.notation import later_decimal
from unskew.io.raw_column import RawColumn
from unskew.io.schema import UNKNOWN_LEVEL, Measurements, read_column
from unskew.tables.data.panel import Layout
from unskew.tables.readers.roles import TableRoles

logger = logging.getLogger(__name__)

_FEWEST_TO_TELL = 30
_MOST_LEVELS_OF_ANY_TABLE = 20
_NAMED_AS_AN_ID = re.compile(r"(.*[\W_])?(id|no|nr|number)|(?-i:.*[a-z]I[Dd])|seqn", re.I)


def named(
    columns: Iterable[Column], names: Mapping[str, str], origin: str, option: str
) -> list[str]:
    """`names` has each variable's name under the keys by which it may be asked for."""
    for column in columns:
        if level_key(str(column)) not in names:
            choices = suggest(str(column), dict.fromkeys(names.values()))
            raise DataError(f"{origin} has no {column!r} for {option}. {choices}")
    return [names[level_key(str(column))] for column in columns]


def declared_by(
    roles: TableRoles, names: Mapping[str, str], origin: str, with_roles: Sequence[Column]
) -> Declared:
    """Resolve the user's options to variables. `with_roles` has the label's column first."""
    all_names = {level_key(str(column)): str(column) for column in with_roles}
    if roles.label is not None:
        all_names["label"] = str(with_roles[0])
    all_names |= names
    missing: dict[str, list[str]] = {}
    for column, values in roles.missing.items():
        name = EVERY if column == EVERY else named([column], all_names, origin, "--missing")[0]
        missing.setdefault(name, []).extend(values)
    return Declared(
        missing=missing,
        categories=named(roles.categories, all_names, origin, "--categories"),
        numbers=named(roles.numbers, all_names, origin, "--numbers"),
        decimal=roles.decimal,
        dates=roles.dates,
    )


def learn(columns: Sequence[RawColumn], table: Table, declared: Declared) -> Inferred:
    """Infer what each variable is, and leave out free text, which can teach a model nothing."""
    inferred = infer_columns(columns, declared, table.form)
    for column in columns:
        read = inferred.columns[column.name]
        if read.levels is None:
            _warn_of_outliers(read.values, column.name)
        elif column.name not in declared.categories and _is_free_text(read):
            logger.warning("%s is left out: nearly every cell has its own text.", column.where)
            del inferred.columns[column.name]
    return inferred


def _is_free_text(read: Measurements) -> bool:
    filled = np.sum(~read.gaps)
    return bool(len(read.levels or ()) > max(_MOST_LEVELS_OF_ANY_TABLE, filled / 2))


def _warn_of_outliers(values: np.ndarray, name: str) -> None:
    sample = values[:: 1 + len(values) // 2000]
    sample = sample[~np.isnan(sample)]
    if len(sample) < 10:
        return
    low, median, high = np.quantile(sample, [0.1, 0.5, 0.9])
    reach = 200 * (high - low)
    far = values[(values > median + reach) | (values < median - reach)]
    if high > low and len(far):
        fix = "Check them, or name one as a gap with --missing."
        logger.warning(
            "%r has %d values far from all others, such as %g. %s", name, len(far), far[0], fix
        )


def numbers_the_rows(read: Measurements) -> bool:
    """Such a column says where a row lay, and so gives away the label of a sorted table."""
    values = read.values
    if read.levels is not None or read.variable.is_date or len(values) < _FEWEST_TO_TELL:
        return False
    for sample in values[:100], values:  # the first rows settle it for most columns
        if not (sample % 1 == 0).all() or len(np.unique(sample)) < len(sample):
            return False
    is_dense = np.ptp(values) < 1.5 * len(values)
    return bool(is_dense or _NAMED_AS_AN_ID.fullmatch(read.variable.name))


def require_some(variables: Collection[str], table: Table) -> None:
    if not variables:
        raise DataError(f"{table.origin} has no column left to learn from. Add one, or drop fewer.")


def recall(columns: Sequence[RawColumn], table: Table, layout: Layout) -> dict[str, np.ndarray]:
    """Read each column by the type that it had in training."""
    by_name = {variable.name: variable for variable in layout.variables}
    numeric = [column for column in columns if by_name[column.name].levels is None]
    decimal = later_decimal(numeric, table.form, table.origin, layout.decimal)
    values = {}
    for column in columns:
        variable = by_name[column.name]
        read = read_column(column, variable, layout.sentinels(column.name), decimal)
        values[column.name] = read.values
        if variable.levels is not None and (is_new := read.values == UNKNOWN_LEVEL).any():
            example = str(column.values.iloc[int(is_new.argmax())])
            logger.warning(
                "%s has categories that training did not see, such as %r.", column.where, example
            )
    return values
