"""What unskew knows about a published data set."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from unskew.data.interactions import Observations
from unskew.data.profile import Counts
from unskew.errors import DataError


@dataclass(frozen=True)
class Published:
    name: str
    url: str
    credit: str
    terms: str
    files: tuple[str, ...]
    """What to take from the archive, below its top folder. Nothing else is unpacked."""
    counts: dict[str, int]
    """As the publisher states them. Archives get repacked, so their checksums prove less."""
    parse: Callable[[Path], Observations]

    def read(self, folder: Path, origin: str | None = None) -> Observations:
        """Parse the files in `folder`, and check them against the published counts."""
        fix = f"Delete it, then run `unskew fetch {self.name}`."
        damaged = f"{origin or folder} does not hold the published {self.name} data"
        try:
            data = self.parse(folder)
        except (OSError, ValueError) as error:
            raise DataError(f"{damaged}: {str(error).strip().rstrip('.')}. {fix}") from error
        found = {
            "logged rows": len(data.log),
            "random rows": len(data.random or ()),
            "users": Counts.of(data.log.users).ids,
            "items": Counts.of(data.log.items).ids,
        }
        for what, count in self.counts.items():
            if found[what] != count:
                raise DataError(f"{damaged}: it has {found[what]:,} {what}, not {count:,}. {fix}")
        return data


def check_stars(data: Observations) -> Observations:
    for rows in data.parts().values():
        if not ((rows.labels >= 1) & (rows.labels <= 5)).all():
            raise ValueError("some ratings are not between 1 and 5")
    return data
