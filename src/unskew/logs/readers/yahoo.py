"""Yahoo! R3: songs that listeners chose to rate, and ten drawn at random for 5,400 of them."""

from pathlib import Path

from unskew.io.published import Published
from unskew.logs.data.observations import Observations
from unskew.logs.readers.triples import check_stars, triples

_FILES = tuple(f"ydata-ymusic-rating-study-v1_0-{part}.txt" for part in ("train", "test"))


def _parse(folder: Path) -> Observations:
    log, random = (triples(folder / name, sep=r"\s+", header=None) for name in _FILES)
    return check_stars(Observations(log, random))


YAHOO_R3 = Published(
    name="yahoo-r3",
    url="https://webscope.sandbox.yahoo.com/",
    credit="Yahoo! Webscope, R3: Yahoo! Music ratings for user-selected and randomly selected "
    "songs, version 1.0.",
    terms="For approved non-commercial research, under a signed agreement. No redistribution.",
    files=_FILES,
    counts={"logged rows": 311_704, "random rows": 54_000, "users": 15_400, "items": 1000},
    parse=_parse,
    supplied_in="yahoo-r3",
)
