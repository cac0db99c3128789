"""Unpack and decode a file, within limits on its size."""

import codecs
import io
import logging
import re
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from unskew.errors import ConfigError, DataError
from unskew.io.sheet import check_expansion

logger = logging.getLogger(__name__)

MOST_LINE_BYTES = 4 << 20
_CHUNK = 1 << 24
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3}|(?:[\x81-\xbf][\x40-\xfc]){2}")
"""Western words have an accent here and there. Cyrillic, Greek and CJK ones have nothing else."""


def is_compressed(path: Path) -> bool:
    from fsspec.utils import infer_compression

    return infer_compression(path.name) is not None


def opened(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a file for reading, decompressed according to its extension."""
    import fsspec

    if path.suffix.lower() == ".zip":  # fsspec would silently take the first of several files
        return _only_member(path)
    return fsspec.filesystem("file").open(str(path), compression="infer")


def _only_member(path: Path) -> IO[bytes]:
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    names = [name for name in names if not name.endswith("/")]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} files. Unpack it, and give one or the folder.")
    return archive.open(names[0])


def content_of(path: Path) -> bytes:
    if not is_compressed(path):
        return path.read_bytes()
    content = io.BytesIO()
    with opened(path) as stream:
        while content.write(stream.read(_CHUNK)):
            check_expansion(path, content.tell())
    return content.getvalue()


def as_utf8(content: bytes, origin: str, declared: str | None = None) -> tuple[bytes, str]:
    """Return the content in UTF-8 with no byte-order mark, and the encoding that it had."""
    encoding = "UTF-8"
    if declared or not content.isascii():
        from bs4 import UnicodeDammit

        # One --encoding serves all of a command's files, and some of those may be UTF-8.
        allowed = ["utf-8", _codec(declared or "windows-1252")]
        if declared and (b"\0" in content or content.isascii()):
            allowed = allowed[1:]
        decoded = UnicodeDammit(content, user_encodings=allowed)
        encoding = str(decoded.original_encoding).upper().replace("WINDOWS", "Windows")
        if declared and _codec(encoding) not in allowed and not encoding.startswith("UTF"):
            raise DataError(f"{origin} is not in {declared}. Check --encoding.")
        if not declared and not encoding.startswith("UTF") and b"\0" not in content:
            _require_western(content, encoding, origin)
        content = (decoded.unicode_markup or "").encode()
    if b"\0" in content:
        raise ValueError("it has zero bytes, so it is not text")
    return content, encoding


def _codec(name: str) -> str:
    """Return an encoding's canonical name."""
    try:
        "a".encode(name)
    except LookupError:
        raise ConfigError(
            f"--encoding {name} is unknown. Give one such as cp1251 or shift_jis."
        ) from None
    return codecs.lookup(name).name


def _require_western(content: bytes, encoding: str, origin: str) -> None:
    if _codec(encoding) != "cp1252" or _NOT_WESTERN.search(content):
        raise DataError(
            f"{origin} is neither UTF-8 nor Western text. Give --encoding, such as cp1251 for "
            "Cyrillic, shift_jis for Japanese or gbk for Chinese, or save it as UTF-8."
        )
    logger.warning("%s is not UTF-8, so it is read as Windows-1252. Check any accents.", origin)


def check_lines(content: bytes, origin: str) -> None:
    start = 0
    while len(content) - start > MOST_LINE_BYTES:
        stop = start + MOST_LINE_BYTES + 1
        end = max(content.rfind(b"\n", start, stop), content.rfind(b"\r", start, stop))
        if end < 0:
            raise DataError(
                f"{origin} has a line of over {MOST_LINE_BYTES:,} bytes: line "
                f"{line_at(content, start):,}. Check the file."
            )
        start = end + 1


def line_at(content: bytes, offset: int) -> int:
    return 1 + max(content.count(b"\n", 0, offset), content.count(b"\r", 0, offset))
