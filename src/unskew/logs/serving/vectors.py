"""User and item embeddings: their export, similar items, and explanations of lists."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged_together
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.scorers.base import HistoryScorer, Ordering
from unskew.logs.scorers.kernels import by_blocks, spans
from unskew.logs.scorers.top_k import Exclusions, TopK, top_k
from unskew.logs.serving.ranking import Ranking
from unskew.safeguards.outputs import refuse_overwriting_foreign

_MIN_RANK = 32
_MAX_RANK = 256
_MAX_FLOATS = 100_000_000
_MAX_SAMPLED_USERS = 20_000
_POWER_ITERATIONS = 2
_SCORES_PER_BLOCK = 1 << 24


def export(ranking: Ranking, folder: Path) -> None:
    """Write vectors for a nearest-neighbour index, as `users.parquet` and `items.parquet`."""
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Give --out the name of a folder.")
    paths = folder / "users.parquet", folder / "items.parquet"
    for path in paths:
        check_writable(path)
        refuse_overwriting_foreign(
            path, _is_an_export, "unskew export", "Give --out another folder."
        )

    vectors = ranking.scorer.vectors()
    if vectors is None:
        vectors = _factorise_scores(ranking)
    user_vectors, item_vectors = vectors
    with staged_together(paths) as (users_draft, items_draft):
        parquet.write_table(_vector_table("user", ranking.users, user_vectors), users_draft)
        parquet.write_table(_vector_table("item", ranking.items, item_vectors), items_draft)


def _vector_table(role: str, vocabulary: Vocabulary, vectors: np.ndarray) -> pa.Table:
    values = pa.array(vectors[: len(vocabulary)].astype(np.float32).ravel())
    return pa.table(
        {
            role: pa.array(vocabulary.ids.to_numpy(), pa.string()),
            "vector": pa.FixedSizeListArray.from_arrays(values, vectors.shape[1]),
        }
    )


def _is_an_export(path: Path) -> bool:
    """Recognise an export by its exact schema. One that pandas saved again has metadata."""
    schema = parquet.read_schema(path)
    if schema.metadata or schema.names != [path.stem.removesuffix("s"), "vector"]:
        return False
    id_type, vector_type = schema.types
    is_vector = pa.types.is_fixed_size_list(vector_type) and vector_type.value_type == pa.float32()
    return id_type == pa.string() and is_vector


def similar(
    ranking: Ranking, items: np.ndarray, k: int, available: np.ndarray | None = None
) -> pd.DataFrame:
    """List the `k` other items that are most similar to each of `items`, among the available."""
    if isinstance(ranking.scorer, HistoryScorer):
        similarities_of = ranking.scorer.item_similarities
    else:
        similarities_of = partial(_cosines, _unit_item_vectors(ranking))

    def rank_block(block: slice) -> TopK:
        queries = items[block]
        itself = Exclusions(np.arange(len(queries) + 1), queries, np.arange(len(queries)))
        similarities = similarities_of(ranking.for_scorer(queries))
        if ranking.stand_ins:
            similarities = ranking.stand_ins.extend_similarities(similarities, queries)
        if available is not None:
            similarities[:, ~available] = -np.inf
        return top_k(similarities, k, itself)

    neighbours, scores = TopK.concatenate(by_blocks(rank_block, len(items), len(ranking.items)))
    rows, ranks = (neighbours >= 0).nonzero()
    item_ids = ranking.items.ids.to_numpy()
    return pd.DataFrame(
        {
            "item": item_ids[items[rows]],
            "rank": ranks + 1,
            "similar": item_ids[neighbours[rows, ranks]],
            "score": scores[rows, ranks].astype(np.float64),
        }
    )


def _cosines(unit_vectors: np.ndarray, items: np.ndarray) -> np.ndarray:
    return unit_vectors[items] @ unit_vectors.T


def explain(ranking: Ranking, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Return, for each listed item, the logged item that adds most to its score, or −1.

    If scores are not sums over logged items, it is the most similar one that the user liked.
    """
    lists = ranking.for_scorer(lists)
    if isinstance(ranking.scorer, HistoryScorer):
        causes = ranking.scorer.explain(users, lists)
        if ranking.stand_ins and causes.size:  # a new item's stand-in is not the user's own
            is_own = ranking.seen[users.repeat(lists.shape[1]), causes.ravel()]
            causes[~is_own.reshape(causes.shape)] = -1
        return causes

    # Correlations are taken over the training users, and not over a few users with new rows.
    unit_vectors = _unit_item_vectors(ranking.parent or ranking)
    causes = np.full(lists.shape, -1)
    for row, liked in enumerate(_liked_items(ranking, users)):
        if not len(liked):
            continue
        causes[row] = liked[
            (unit_vectors[ranking.for_scorer(liked)] @ unit_vectors[lists[row]].T).argmax(0)
        ]
    return causes


def _liked_items(ranking: Ranking, users: np.ndarray) -> Iterator[np.ndarray]:
    """Each user's positive items or, if the model stores none, the half that it scores higher."""
    if ranking.liked is not None:
        yield from map(np.array, ranking.liked[users].tolil().rows)
        return
    for user, seen_items in zip(users, ranking.seen[users].tolil().rows, strict=True):
        history = np.array(seen_items, np.int64)
        if len(history):
            scores = ranking.score(user.repeat(len(history)), history)
            history = history[scores >= np.median(scores)]
        yield history


def _unit_item_vectors(ranking: Ranking) -> np.ndarray:
    """Return vectors whose inner products are the correlations, over users, of items' scores."""
    vectors = ranking.scorer.leading.vectors()
    if vectors is None:
        vectors = _factorise_scores(ranking)
    user_vectors, item_vectors = vectors

    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(user_vectors.T, bias=True)))
    if variances[-1] < 1e-12:
        raise ConfigError(
            "This model ranks items alike for everyone, so it knows of none that go together. "
            "Fit one with auto, ease or als."
        )
    scaled = item_vectors[: ranking.n_scored] @ (axes * np.sqrt(variances.clip(0)))
    return (scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def _factorise_scores(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Find user and item vectors by a randomised SVD of the scores, a block of users at a time."""
    n_users = len(ranking.users)
    n_items = ranking.n_scored
    score: Ordering
    if isinstance(ranking.scorer, HistoryScorer):
        score = ranking.scorer.scores_before_reranking
    else:
        score = ranking.scorer.ordering(np.arange(n_items))
    block_size = max(8, _SCORES_PER_BLOCK // n_items)
    affordable_rank = max(_MIN_RANK, _MAX_FLOATS // max(n_users, n_items))
    rank = min(_MAX_RANK, n_items, n_users, affordable_rank)

    rng = np.random.default_rng(0)
    sample = rng.permutation(n_users)[:_MAX_SAMPLED_USERS]
    basis = rng.standard_normal((n_items, rank), np.float32)
    for _ in range(_POWER_ITERATIONS):
        blocks = (score(sample[block]) for block in spans(len(sample), block_size))
        basis = np.linalg.qr(sum(scores.T @ (scores @ basis) for scores in blocks)).Q

    all_users = np.arange(n_users)
    projected = np.concatenate(
        [score(all_users[block]) @ basis for block in spans(n_users, block_size)]
    )
    # Each side takes the square root of the singular values.
    squares, rotation = np.linalg.eigh(projected.T @ projected)
    scales = (squares.clip(squares[-1] * 1e-8 + 1e-30) / n_users) ** 0.25
    return projected @ rotation / scales, basis @ rotation * scales
