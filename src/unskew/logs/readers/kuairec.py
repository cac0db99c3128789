"""KuaiRec: a log of short videos, and a block of users and videos that is observed almost in full.

The label is the watch ratio. The block stands in for a random sample.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from unskew.io.ids import as_ids
from unskew.io.published import Published, plain_or_gzipped
from unskew.io.text import content_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.readers.triples import triples


def _matrix(path: Path) -> Interactions:
    return triples(path, usecols=["user_id", "video_id", "watch_ratio"])


def _sample(path: Path) -> Interactions:
    return triples(path, header=None)


def _positives(path: Path) -> Interactions:
    """Each line is a user, followed by the videos that they liked."""
    content = bytes(content_of(plain_or_gzipped(path)))
    lines = [np.array(line.split(), np.int64) for line in content.splitlines() if line.strip()]
    users = np.concatenate([line[:1].repeat(len(line) - 1) for line in lines])
    items = np.concatenate([line[1:] for line in lines])
    return Interactions(as_ids(users), as_ids(items), np.ones(len(users)))


def _edition(
    name: str,
    url: str,
    log: dict[str, Callable[[Path], Interactions]],
    random: dict[str, Callable[[Path], Interactions]],
    rows: tuple[int, int],
    how: str = "",
) -> Published:
    def read(folder: Path, files: dict[str, Callable[[Path], Interactions]]) -> Interactions:
        first, *others = (reader(folder / file) for file, reader in files.items())
        return sum(others, first)

    return Published(
        name=name,
        url=url,
        credit="Gao and others, KuaiRec: A Fully-observed Dataset and Insights for Evaluating "
        "Recommender Systems, CIKM 2022.",
        terms="CC BY-SA 4.0: credit the authors, and share what you derive under the same terms.",
        files=(*log, *random),
        counts={"logged rows": rows[0], "random rows": rows[1]},
        parse=lambda folder: Observations(read(folder, log), read(folder, random)),
        supplied_in="kuairec",
        how=how,
    )


_SAMPLE_URL = "https://github.com/haoxuanli-pku/ICLR24-Interference"
_POSITIVES_URL = "https://github.com/GinaHmdy/Masters"
KUAIREC = (
    _edition(
        "kuairec",
        "https://kuairec.com/",
        {"big_matrix.csv": _matrix},
        {"small_matrix.csv": _matrix},
        (12_530_806, 4_676_570),
    ),
    _edition(
        "kuairec-sample",
        _SAMPLE_URL,
        {"user.txt": _sample},
        {"random.txt": _sample},
        (201_171, 117_113),
        f"They are a third party's subset, in real-world/data/kuai of {_SAMPLE_URL}.",
    ),
    _edition(
        "kuairec-clicks",
        _POSITIVES_URL,
        {"positives/train.txt": _positives, "positives/valid.txt": _positives},
        {"random.txt": _sample},
        (915_673, 117_113),
        "KuaiRec's publisher does not offer them. Make a folder `positives` for train.txt and "
        f"valid.txt from data/KuaiRec/biased-valid of {_POSITIVES_URL}, and take random.txt from "
        f"real-world/data/kuai of {_SAMPLE_URL}.",
    ),
)
