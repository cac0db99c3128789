"""Count matrices."""

from pathlib import Path
from typing import Any, Literal

from unskew.config import Config
from unskew.readers.published import Published

STUDIES: tuple[Published, ...] = ()


class CountsFile(Config):
    file: str
    layer: str | None = None
    cells: Literal["rows", "columns"] | None = None

    def read(self, workspace: Path) -> Any:
        raise NotImplementedError
