"""What unskew knows about a published data set."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from unskew.errors import DataError

logger = logging.getLogger(__name__)

Download: TypeAlias = Callable[[str], Path]
"""Takes an address, and gives a temporary copy."""


@dataclass(frozen=True)
class Published:
    name: str
    url: str
    credit: str
    terms: str
    files: tuple[str, ...]
    """What to take from the archive, below its top folder. Nothing else is unpacked."""
    counts: dict[str, int]
    """As the publisher states them. Unlike a checksum, they also hold for a repacked copy."""
    parse: Callable[[Path], Any]
    """Gives a data set of any container."""
    supplied_in: str | None = None
    """For files that cannot be downloaded and that the user supplies: their folder in a mirror."""
    top: str | None = None
    """The archive's top folder, if that is not the name."""
    assemble: Callable[[Download, Path], None] | None = None
    """For data that is not one zip archive: makes the files in a folder, from downloads."""
    mirrored_in: str | None = None
    """The folder of a mirror that holds such files, if that is not the name."""
    labels: Mapping[str, Callable[[Path], Any]] = field(default_factory=dict)
    """For data with several outcomes: what takes the place of `parse` for each."""
    how: str = ""
    """For files that the user supplies: how to get them, if `url` has them in another form."""
    optional: tuple[str, ...] = ()
    """Files that the user may supply too."""

    @property
    def needs(self) -> str:
        """Where the files that a user supplies come from."""
        names = " and ".join(self.files)
        return (
            f"It needs {names}. {self.how}" if self.how else f"It needs {names}, from {self.url}."
        )

    def read(self, folder: Path, origin: str | None = None) -> Any:
        """Parse the files in `folder`, and check them against the published counts."""
        fix = f"Delete it, then run `unskew fetch {self.name}`."
        if self.supplied_in:
            fix = self.needs
        damaged = f"{origin or folder} does not hold the published {self.name} data"
        try:
            data = self.parse(folder)
        except (OSError, ValueError, KeyError, EOFError) as error:
            raise DataError(f"{damaged}: {str(error).strip().rstrip('.')}. {fix}") from error
        found = data.sizes()
        for what, count in self.counts.items():
            difference = f"{damaged}: it has {found[what]:,} {what}, not {count:,}."
            if found[what] != count and not self.supplied_in:
                raise DataError(f"{difference} {fix}")
            if found[what] != count:  # editions differ, and a subset may be meant
                logger.warning("%s Results will not be comparable with published ones.", difference)
        return data


@contextmanager
def quietly() -> Iterator[None]:
    """For reading whose warnings would tell the user nothing, or nothing new."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def plain_or_gzipped(path: Path) -> Path:
    gzipped = path.with_name(f"{path.name}.gz")
    return gzipped if gzipped.is_file() and not path.is_file() else path
