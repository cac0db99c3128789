"""The roles that say how to read files and cells, whatever kind of data they hold."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import Field

from unskew.config import Config
from unskew.io.cells import Decimal
from unskew.io.conventions import Columns, Sentinels
from unskew.io.dates import DateOrder
from unskew.io.file import File, with_options

S = TypeVar("S")


class FileOptions(Config):
    encoding: str | None = None
    separator: str | None = None
    sheet: str | int | None = None

    @staticmethod
    def among(roles: Mapping[str, Any]) -> "FileOptions":
        return FileOptions(**{name: roles.get(name) for name in FileOptions.model_fields})

    def main_file(self, source: S) -> S | File:
        return with_options(source, self.encoding, self.separator, self.sheet)

    def side_file(self, source: S) -> S | File:
        """A random sample or a table of features has a separator and sheets of its own."""
        return with_options(source, self.encoding)


class CellOptions(FileOptions):
    drop: Columns = Field([])
    categories: Columns = Field([])
    numbers: Columns = Field([])
    missing: Sentinels = Field({})
    decimal: Decimal | None = None
    dates: DateOrder | None = None
