"""Find a quotation mark that would make a parser swallow the rows below it."""

from collections.abc import Iterable
from typing import NamedTuple

_NO_QUOTE_OR_BREAK = bytes(set(range(256)) - set(b'"\r\n'))


class StrayQuote(NamedTuple):
    line: int
    text: str

    @property
    def error(self) -> ValueError:
        quoted = self.text[self.text.rfind('"') :].strip()[:40]
        return ValueError(
            f"the quotation mark on line {self.line} is never closed on that line ({quoted}), and "
            "would hide the rows below it. Remove it, or quote the cell and double the mark"
        )


def has_open_quotes(content: bytes) -> bool:
    """Return whether any line has an odd number of quotes. It spares most files a slow search."""
    stretch = content[content.find(b'"') : content.rfind(b'"') + 1]
    return b'"' in stretch.translate(None, _NO_QUOTE_OR_BREAK).replace(b'""', b"")


def stray_quote(lines: Iterable[str], separator: str, width: int) -> StrayQuote | None:
    """Return the first quote that stays open, or that opens between two complete rows.

    A cell may rightly span lines, but then its lines are no rows of their own.
    """

    def is_a_row(line: str) -> bool:
        in_prose = line.count(separator + " ")
        return width > 1 and line.count(separator) - in_prose >= width - 1

    opening = None
    opened_in_a_row = False
    for number, line in enumerate(lines, 1):
        if opened_in_a_row and line.strip():
            if is_a_row(line):
                return opening
            opened_in_a_row = False
        if line.count('"') % 2 == 0:
            continue
        if opening:
            opening = None
        elif line.startswith('"') or f'{separator}"' in line:  # any other is plain text: 12"
            opening = StrayQuote(number, line)
            opened_in_a_row = is_a_row(line)
    return opening
