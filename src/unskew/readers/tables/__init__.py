"""Users' own tables, in the forms in which people save them. Every command reads through here."""

from unskew.readers.tables import cells
from unskew.readers.tables.columns import (
    Column,
    first_rows,
    read_every_column,
    read_ids,
    read_table,
    read_whole,
)
from unskew.readers.tables.formats import Source
from unskew.readers.tables.table import Table

__all__ = [
    "Column",
    "Source",
    "Table",
    "cells",
    "first_rows",
    "read_every_column",
    "read_ids",
    "read_table",
    "read_whole",
]
