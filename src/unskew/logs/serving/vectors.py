"""Vectors for a nearest-neighbour index, and what they say about which items go together."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged_together
from unskew.logs.scorers.base import FromHistories
from unskew.logs.scorers.kernels import by_blocks, spans, top
from unskew.logs.serving.ranking import Ranking
from unskew.safeguards.outputs import check_ours

_RANK, _MOST_FLOATS = 256, 100_000_000
_USERS_FOR_A_BASIS, _SCORES_PER_BLOCK = 20_000, 1 << 24


def export(ranking: Ranking, folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Give --out the name of a folder.")
    paths = folder / "users.parquet", folder / "items.parquet"
    for path in paths:
        check_writable(path)
        check_ours(path, _is_an_export, "unskew export", "Give --out another folder.")
    sides = zip(("user", "item"), (ranking.users, ranking.items), vectors(ranking), strict=True)
    with staged_together(paths) as drafts:
        for draft, (side, ids, rows) in zip(drafts, sides, strict=True):
            flat = pa.array(rows[: len(ids)].astype(np.float32).ravel())
            column = pa.FixedSizeListArray.from_arrays(flat, rows.shape[1])
            names = pa.array(ids.ids.to_numpy(), pa.string())
            parquet.write_table(pa.table({side: names, "vector": column}), draft)


def _is_an_export(path: Path) -> bool:
    """By its exact schema. A user who saves one again with pandas leaves metadata in it."""
    schema = parquet.read_schema(path)
    if schema.metadata or schema.names != [path.stem.removesuffix("s"), "vector"]:
        return False
    ids, vector = schema.types
    is_vector = pa.types.is_fixed_size_list(vector) and vector.value_type == pa.float32()
    return ids == pa.string() and is_vector


def vectors(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Of users and of items: the scorer's own, or else those that come closest to its scores."""
    return ranking.scorer.vectors() or _distilled(ranking)


def _distilled(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """A randomised SVD of the scores, a block of users at a time."""
    scorer, count, items = ranking.scorer, len(ranking.users), len(ranking.items)
    grid = (
        scorer.untouched
        if isinstance(scorer, FromHistories)
        else ranking.ordering(np.arange(items))
    )
    rng, size = np.random.default_rng(0), max(8, _SCORES_PER_BLOCK // items)
    rank = min(_RANK, items, count, max(32, _MOST_FLOATS // max(count, items)))
    sample = rng.permutation(count)[:_USERS_FOR_A_BASIS]
    basis = rng.standard_normal((items, rank), np.float32)
    for _ in range(2):
        blocks = (grid(sample[block]) for block in spans(len(sample), size))
        basis = np.linalg.qr(sum(scores.T @ (scores @ basis) for scores in blocks))[0]
    users = np.concatenate([grid(np.arange(count)[block]) @ basis for block in spans(count, size)])
    squares, rotation = np.linalg.eigh(users.T @ users)
    shares = (squares.clip(squares[-1] * 1e-8 + 1e-30) / count) ** 0.25
    return users @ rotation / shares, basis @ rotation * shares


def neighbours(ranking: Ranking, items: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Items × the other items that are most like them, or −1, and how much so."""
    if isinstance(ranking.scorer, FromHistories):
        likeness = ranking.scorer.likeness
    else:
        directions = _directions(ranking)

        def likeness(items: np.ndarray) -> np.ndarray:
            return directions[items] @ directions.T

    def some(block: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = likeness(items[block])
        scores[np.arange(len(scores)), items[block]] = -np.inf
        best = top(scores, k)
        return best, np.take_along_axis(scores, best, 1)

    best, scores = zip(*by_blocks(some, len(items), len(ranking.items)), strict=True)
    return np.concatenate(best), np.concatenate(scores)


def reasons(ranking: Ranking, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """For each place of each user's list, the logged item that adds most to its score, or −1.

    Where a score is no sum over logged items, it is the nearest of those that the user scores best.
    """
    if isinstance(ranking.scorer, FromHistories):
        return ranking.scorer.reasons(users, lists)
    directions = _directions(ranking.of_training or ranking)
    found = np.full(lists.shape, -1)
    for row, logged in enumerate(ranking.seen[users].tolil().rows):
        if logged:
            scores = ranking.scorer(users[row].repeat(len(logged)), np.array(logged))
            liked = np.array(logged)[scores >= np.median(scores)]
            found[row] = liked[(directions[liked] @ directions[lists[row]].T).argmax(0)]
    return found


def _directions(ranking: Ranking) -> np.ndarray:
    """Unit vectors whose products are the correlations, over users, of two items' scores."""
    users, items = ranking.scorer.leading.vectors() or _distilled(ranking)
    squares, rotation = np.linalg.eigh(np.atleast_2d(np.cov(users.T, bias=True)))
    if squares[-1] < 1e-12:
        raise ConfigError(
            "This model ranks items alike for everyone, so it knows of none that go together. "
            "Fit one with auto, ease or als."
        )
    spread = items[: len(ranking.items)] @ (rotation * np.sqrt(squares.clip(0)))
    return (spread / (np.linalg.norm(spread, axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def similar(ranking: Ranking, items: np.ndarray, k: int) -> pd.DataFrame:
    best, scores = neighbours(ranking, items, k)
    row, place = (best >= 0).nonzero()
    ids = ranking.items.ids.to_numpy()
    columns = {"item": ids[items[row]], "rank": place + 1, "similar": ids[best[row, place]]}
    return pd.DataFrame(columns | {"score": scores[row, place].astype(np.float64)})
