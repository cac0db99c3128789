"""What may be written over: never an input, and never a file that the user did not name.

Every write passes `refuse_overwriting_inputs`, by way of `unskew.files`.
"""

import csv
import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatch
from pathlib import Path

from unskew.errors import DataError

_PROTECTED: ContextVar[tuple[object, ...]] = ContextVar("protected", default=())


@contextmanager
def protecting(*inputs: object) -> Iterator[None]:
    """Refuse any write in this block that would change one of `inputs`."""
    before = _PROTECTED.set((*_PROTECTED.get(), *inputs))
    try:
        yield
    finally:
        _PROTECTED.reset(before)


def refuse_overwriting_inputs(target: Path, inputs: Iterable[object] = ()) -> None:
    """Refuse a target that is, holds or lies within one of `inputs`, or a protected one.

    An input is a file, a folder or a glob. Anything else, such as a frame, is passed over.
    """
    for source in (*inputs, *_PROTECTED.get()):
        if isinstance(source, str | os.PathLike) and _would_change(target, Path(source)):
            cause = f"Writing {target} would change {source}, which this work needs."
            if target.exists() and Path(source).exists() and target.samefile(source):
                cause = f"{target} is the input, and writing there would change it."
            raise DataError(f"{cause} Choose another path for the output.")


def refuse_overwriting_foreign(
    target: Path, is_ours: Callable[[Path], bool], writer: str, remedy: str
) -> None:
    """Refuse to replace a path that `writer` names by itself, unless `is_ours` recognises it."""
    if not os.path.lexists(target):
        return
    try:
        replaceable = is_ours(target)
    except (OSError, ValueError, KeyError, csv.Error):  # unskew can read what it wrote
        replaceable = False
    if not replaceable:
        raise DataError(f"{target} is not from `{writer}`, so it is kept. {remedy}")


def _would_change(target: Path, source: Path) -> bool:
    is_glob = not os.path.lexists(source) and any(sign in str(source) for sign in "*?[")
    if is_glob:
        if _would_match(target, source):
            return True
        matches = map(Path, glob.iglob(str(source), recursive=True))  # noqa: PTH207
        parts: Iterable[Path] = filter(Path.is_file, matches)
    elif _lies_within(target, source) or _lies_within(source, target):
        return True
    else:
        parts = source.rglob("*")
    # A part may be a link to the target, or to something in it.
    return target.exists() and any(_lies_within(part, target) for part in parts)


def _lies_within(path: Path, folder: Path) -> bool:
    """Return whether `path` is or is inside `folder`. A link counts where it lies and leads."""
    leads_to = Path(os.path.realpath(path))
    lies_in = Path(os.path.realpath(path.parent))
    places = [leads_to, *leads_to.parents]
    if path.is_symlink():
        places += [lies_in, *lies_in.parents]
    real = Path(os.path.realpath(folder))
    if not real.exists():
        return real in places
    # By inode, which sees through hard links and disks that ignore case.
    return any(place.exists() and place.samefile(real) for place in places)


def _would_match(target: Path, pattern: Path) -> bool:
    """Whether the glob would read the target as a part, the next time."""
    if not target.suffix:  # a model's folder, say, and a glob reads only files
        return False
    root = next(folder for folder in pattern.absolute().parents if folder.is_dir())
    wildcards = pattern.absolute().relative_to(root).parts
    place = Path(os.path.realpath(target.parent), target.name)
    if not place.is_relative_to(root.resolve()):
        return False
    return _matches(place.relative_to(root.resolve()).parts, wildcards)


def _matches(names: Sequence[str], wildcards: Sequence[str]) -> bool:
    """Match a path's parts as `glob` would, without needing the path to exist."""
    if not names or not wildcards:
        return not names and not wildcards
    if names[0].startswith(".") and not wildcards[0].startswith("."):
        return False
    if wildcards[0] == "**":
        if len(wildcards) == 1 or _matches(names, wildcards[1:]):
            return True
        return _matches(names[1:], wildcards)
    return fnmatch(names[0], wildcards[0]) and _matches(names[1:], wildcards[1:])
