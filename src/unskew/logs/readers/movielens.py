"""The editions of MovieLens: lines of user, film, stars and time."""

from pathlib import Path

import numpy as np

from unskew.io.published import Published
from unskew.logs.data.observations import Observations
from unskew.logs.readers.triples import triples

_WHOLE_STARS = np.arange(1.0, 6)
_HALF_STARS = np.arange(1, 11) / 2
_SEPARATORS = {"u.data": "\t", "ratings.dat": "::", "ratings.csv": ","}


def _edition(
    name: str,
    files: tuple[str, str],
    stars: np.ndarray,
    counts: dict[str, int],
    top: str | None = None,
) -> Published:
    file = files[1]
    separator = _SEPARATORS[file]
    header = 0 if file.endswith(".csv") else None

    def parse(folder: Path) -> Observations:
        # Splitting "::" at single colons keeps pandas on its fast parser.
        columns = range(0, 3 * len(separator), len(separator))
        rows = triples(folder / file, sep=separator[0], header=header, usecols=columns)
        if not np.isin(rows.labels, stars).all():
            raise ValueError(
                f"some ratings are not between {stars[0]:g} and 5 in steps of {stars[0]:g}"
            )
        return Observations(rows)

    return Published(
        name=name,
        url=f"https://files.grouplens.org/datasets/movielens/{name}.zip",
        credit="Harper and Konstan, The MovieLens Datasets: History and Context, ACM TiiS 2015.",
        terms="For research. Acknowledge the data set in publications and imply no endorsement. "
        "Commercial use needs GroupLens's permission, and so does redistribution of most editions; "
        "its README has the text.",
        files=files,
        counts=counts,
        parse=parse,
        top=top,
    )


def _counts(ratings: int, users: int) -> dict[str, int]:
    """Most editions' stated number of films includes some that no one rated."""
    return {"logged rows": ratings, "users": users}


_CSV = "README.txt", "ratings.csv"
MOVIELENS = (
    _edition(
        "ml-100k", ("README", "u.data"), _WHOLE_STARS, _counts(100_000, 943) | {"items": 1682}
    ),
    _edition("ml-1m", ("README", "ratings.dat"), _WHOLE_STARS, _counts(1_000_209, 6040)),
    # Its README states 71,567 users, more than its ratings have.
    _edition(
        "ml-10m",
        ("README.html", "ratings.dat"),
        _HALF_STARS,
        {"logged rows": 10_000_054},
        top="ml-10M100K",
    ),
    _edition("ml-20m", _CSV, _HALF_STARS, _counts(20_000_263, 138_493)),
    _edition("ml-25m", _CSV, _HALF_STARS, _counts(25_000_095, 162_541)),
    _edition("ml-32m", _CSV, _HALF_STARS, _counts(32_000_204, 200_948)),
    _edition("ml-latest-small", _CSV, _HALF_STARS, _counts(100_836, 610)),
)
