"""Users' own tables, in the forms in which people save them. Every command reads through here."""

from unskew.io import cells
from unskew.io.columns import (
    first_rows,
    read_every_column,
    read_ids,
    read_table,
    read_whole,
)
from unskew.io.conventions import Conventions
from unskew.io.file import File
from unskew.io.formats import Source
from unskew.io.header import Column
from unskew.io.table import Table

__all__ = [
    "Column",
    "Conventions",
    "File",
    "Source",
    "Table",
    "cells",
    "first_rows",
    "read_every_column",
    "read_ids",
    "read_table",
    "read_whole",
]
