"""MovieLens 100K and 1M: lines of user, film, stars and time, with no header."""

from pathlib import Path

from unskew.data.observations import Observations
from unskew.readers.published import Published, check_stars, triples


def _edition(name: str, file: str, separator: str, counts: dict[str, int]) -> Published:
    def parse(folder: Path) -> Observations:
        # Splitting "::" at single colons keeps pandas on its fast parser.
        columns = range(0, 3 * len(separator), len(separator))
        rows = triples(folder / file, sep=separator[0], header=None, usecols=columns)
        return check_stars(Observations(rows))

    return Published(
        name=name,
        url=f"https://files.grouplens.org/datasets/movielens/{name}.zip",
        credit="Harper and Konstan, The MovieLens Datasets: History and Context, ACM TiiS 2015.",
        terms="For research. Acknowledge the data set in publications and imply no endorsement. "
        "Commercial use and redistribution need GroupLens's permission; its README has the text.",
        files=("README", file),
        counts=counts,
        parse=parse,
    )


ML_100K = _edition("ml-100k", "u.data", "\t", {"logged rows": 100_000, "users": 943, "items": 1682})
ML_1M = _edition("ml-1m", "ratings.dat", "::", {"logged rows": 1_000_209, "users": 6040})
MOVIELENS = ML_100K, ML_1M
