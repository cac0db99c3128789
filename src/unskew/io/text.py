"""From bytes to text, and the limit on a line's length."""

import logging

from unskew.errors import DataError

logger = logging.getLogger(__name__)

MOST_LINE_BYTES = 4 << 20


def as_utf8(content: bytes, origin: str) -> tuple[bytes, str]:
    """The content in UTF-8 with no byte-order mark, and the encoding that it had."""
    encoding = "UTF-8"
    if not content.isascii():
        from bs4 import UnicodeDammit

        decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        content = (decoded.unicode_markup or "").encode()
        encoding = str(decoded.original_encoding).upper().replace("WINDOWS", "Windows")
    if b"\0" in content:
        raise ValueError("it has zero bytes, so it is not text")
    if not encoding.startswith("UTF"):
        logger.warning("%s is not UTF-8, so it is read as %s. Check any accents.", origin, encoding)
    return content, encoding


def check_lines(content: bytes, origin: str) -> None:
    start = 0
    while len(content) - start > MOST_LINE_BYTES:
        window = start, start + MOST_LINE_BYTES + 1
        end = max(content.rfind(b"\n", *window), content.rfind(b"\r", *window))
        if end < 0:
            raise DataError(
                f"{origin} has a line of over {MOST_LINE_BYTES:,} bytes: line "
                f"{line_at(content, start):,}. Check the file."
            )
        start = end + 1


def line_at(content: bytes, offset: int) -> int:
    return 1 + max(content.count(b"\n", 0, offset), content.count(b"\r", 0, offset))
