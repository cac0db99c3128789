"""What a user's options say about the columns of one table."""

from collections.abc import Collection, Mapping

from unskew.io.dates import DateOrder
from unskew.io.header import Column, plain
from unskew.io.inference import Declared
from unskew.io.table import Table


def declared_in(table: Table, names: Mapping[str, str], dates: DateOrder | None = None) -> Declared:
    """`names` has the name by which each role's column is to be inferred."""

    def among(columns: Collection[Column]) -> list[str]:
        keys = {plain(str(column)) for column in columns}
        return [name for role, name in names.items() if plain(str(table.columns[role])) in keys]

    return Declared(
        missing={name: table.sentinels(role) for role, name in names.items()},
        categories=among(table.conventions.categories),
        numbers=among(table.conventions.numbers),
        decimal=table.conventions.decimal,
        dates=dates,
    )
