"""How a text is cut into rows and cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Self

from unskew.io.sheet import TOP_ROWS, usual_width
from unskew.io.text import MOST_LINE_BYTES

STAND_IN = "\x1f"
"""Takes the place of a separator that is longer than the one character that parsers allow."""
_SEPARATORS = {"commas": ",", "tabs": "\t", "semicolons": ";", "bars": "|", "::": "::"}
_LONG = {"::": r"::", "spaces": r"(?<=\S)[ \t]+(?=\S)"}
_QUOTED_WORDS = r'"[^"\r\n]*"(( "[^"\r\n]*")+\r?\n|\r?\n"[^"\r\n]*" [^\s,;|])'
"""How R's write.table begins."""


class StrayQuoteError(ValueError):
    def __init__(self, line: int, text: str) -> None:
        quoted = text[max(0, text.rfind('"')) :].strip()[:40]
        super().__init__(
            f"the quotation mark on line {line} is never closed on that line ({quoted}), and "
            "would hide the rows below it. Remove it, or quote the cell and double the mark"
        )
        self.line = line


@dataclass(frozen=True)
class Dialect:
    name: str
    """Of the separator."""
    quoted: bool = True
    """Whether a quotation mark can hold separators and line ends in a cell."""

    @classmethod
    def of(cls, start: str) -> Self:
        """The one that cuts the most rows into the same number of cells, and then the most."""
        lines = list(islice(lines_of(start), 10 * TOP_ROWS))

        def evenness(dialect: Self) -> tuple[int, int]:
            rows = [row for _, row in dialect.top(lines)]
            width = usual_width(rows)
            even = sum(len(row) == width for row in rows)
            if dialect.name == "spaces":  # a header may leave out the row names
                odd = len(rows) - even - (width > 2 and len(rows[0]) == width - 1)
                return (0, 0) if odd or width == 1 else (even, width)
            return (even, width) if width > 1 else (0, 0)

        scores = {dialect: evenness(dialect) for dialect in map(cls, _SEPARATORS)}
        best, spaces = max(scores, key=scores.__getitem__), cls("spaces")
        # Spaces occur in ordinary text, so they separate only where nothing else does.
        few = 2 * scores[best][0] < min(len(lines), TOP_ROWS)
        by_spaces = few and evenness(spaces)[0] > 2 * scores[best][0]
        return spaces if by_spaces or re.match(_QUOTED_WORDS, start) else best

    @property
    def mark(self) -> str:
        """The one character between cells, once `shortened`."""
        return STAND_IN if self.name in _LONG else _SEPARATORS[self.name]

    def shortened(self, content: bytes) -> bytes:
        long = _LONG.get(self.name)
        return re.sub(long.encode(), STAND_IN.encode(), content) if long else content

    @property
    def needs_tidying(self) -> bool:
        return self.name in _LONG or not self.quoted

    def tidied(self, cell: str) -> str:
        """With the separators that it quotes put back, and without quotes that wrap all of it."""
        if self.name in _LONG:
            cell = cell.replace(STAND_IN, _SEPARATORS.get(self.name, " "))
        wrapped = not self.quoted and len(cell) > 1 and cell[0] == cell[-1] == '"'
        return cell[1:-1] if wrapped else cell

    def top(self, lines: Iterable[str]) -> list[tuple[int, list[str]]]:
        """The first rows that are not blank, each with the number of the line on which it ends."""
        reader = self._reader(lines)
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        top = islice(((line, row) for line, row in rows if any(row)), TOP_ROWS)
        tidy = self.needs_tidying
        return [(line, list(map(self.tidied, row)) if tidy else row) for line, row in top]

    def rows(self, lines: Iterable[str], width: int) -> Iterator[list[str]]:
        """Every row that is not blank. A quote that would swallow other rows is refused."""
        taken, number = list[str](), 1

        def tapped() -> Iterator[str]:
            for line in chain(lines, "\n"):  # so that a quote left open always spans two lines
                taken.append(line)
                yield line

        try:
            for row in self._reader(tapped()):
                if len(taken) > 1 and self._is_stray(taken, width):
                    raise StrayQuoteError(number, taken[0])
                number += len(taken)
                taken.clear()
                if any(map(str.strip, row)):
                    untidy = self.needs_tidying and STAND_IN in "".join(row)
                    yield list(map(self.tidied, row)) if untidy else row
        except csv.Error as error:  # a cell over the limit
            fault = StrayQuoteError(number, taken[0]) if len(taken) > 1 else ValueError(error)
            raise fault from error

    def _is_stray(self, lines: Sequence[str], width: int) -> bool:
        """Whether a row of several lines is badly quoted, or each of its lines could be a row."""
        try:
            list(self._reader(lines, strict=True))
        except csv.Error:
            return True
        if len(next(replace(self, quoted=False)._reader(lines))) < width:
            return False
        below = [next(self._reader([line])) for line in lines[1:] if line.strip()]
        # In prose, a space follows each comma.
        rows = sum(len(row) == width and not any(c[:1] == " " for c in row) for row in below)
        return width > 1 and 2 * rows > len(below) and (rows > 1 or width > 2 or self.mark == "\t")

    def _reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))
        if long := _LONG.get(self.name):
            lines = (re.sub(long, STAND_IN, line) for line in lines)
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.mark, quoting=quoting, strict=strict)


def lines_of(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")
