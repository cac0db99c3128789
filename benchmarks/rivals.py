"""Other libraries' models. Each takes our rows, and gives its scores for the wanted pairs."""

import contextlib
import io
import time

import numpy as np
from scipy import sparse

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.vocabulary import Vocabulary

Scores = tuple[np.ndarray, float]
"""With the CPU seconds of the fit alone."""


def myfm(data: Observations, wanted: Interactions, rank: int, ordinal: bool) -> Scores:
    """200 sweeps, with both exposure sets, any features, and a flag for the random sample."""
    from myfm import MyFMOrderedProbit, MyFMRegressor, RelationBlock

    rows, context = _pooled(data), data.context
    users, items = Vocabulary.of(rows.users, wanted.users), Vocabulary.of(rows.items, wanted.items)
    seen = _matrix(data.log, users, items)
    sides = []
    for ids, sets, features in (
        (users, seen, context.user_features),
        (items, seen.T, context.item_features),
    ):
        weighted = sparse.diags_array(1 / np.sqrt(sets.sum(1).clip(1))) @ sets
        described = [features.matrix(ids)] if features else []
        sides.append([sparse.eye_array(len(ids)), weighted, *described])
    tables = [sparse.csr_matrix(sparse.hstack(groups)) for groups in sides]

    def design(part: Interactions, is_random: np.ndarray) -> dict:
        codes = users.encode(part.users), items.encode(part.items)
        flag = sparse.csr_matrix(is_random[:, None].astype(float)) if data.random else None
        return {"X": flag, "X_rel": list(map(RelationBlock, codes, tables))}

    shapes = [1] * bool(data.random) + [group.shape[1] for groups in sides for group in groups]
    levels, grades = np.unique(rows.labels, return_inverse=True)
    model = (MyFMOrderedProbit if ordinal else MyFMRegressor)(rank=rank, random_seed=0)
    inputs = design(rows, np.arange(len(rows)) >= len(data.log))
    started = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        labels = grades if ordinal else rows.labels
        model.fit(**inputs, y=labels, n_iter=200, n_kept_samples=190, group_shapes=shapes)
    seconds = time.process_time() - started
    inputs = design(wanted, np.ones(len(wanted)))
    if not ordinal:
        return model.predict(**inputs).clip(levels[0], levels[-1]), seconds
    values = rows.positive(levels) if rows.positive else levels
    return model.predict_proba(**inputs) @ values, seconds


def surprise_svd(data: Observations, wanted: Interactions, penalty: float) -> Scores:
    from surprise import SVD, Dataset, Reader

    frame = _pooled(data).to_frame()[["user", "item", "label"]]
    reader = Reader(rating_scale=(frame["label"].min(), frame["label"].max()))
    rows = Dataset.load_from_df(frame, reader).build_full_trainset()
    started = time.process_time()
    model = SVD(n_factors=100, n_epochs=40, lr_all=0.01, reg_all=penalty, random_state=0).fit(rows)
    seconds = time.process_time() - started
    pairs = zip(wanted.users, wanted.items, strict=True)
    return np.array([model.predict(user, item).est for user, item in pairs]), seconds


def cornac(data: Observations, wanted: Interactions, name: str, **settings: float) -> Scores:
    """BPR or EASE, on the positives of the log and of the random sample."""
    from cornac import models
    from cornac.data import Dataset

    assert data.context.kind is Feedback.POSITIVES
    parts = (part[part.targets == 1].to_frame() for part in data.parts().values())
    pairs = sorted({pair for part in parts for pair in zip(part.user, part.item, strict=True)})
    rows = Dataset.from_uir([(*pair, 1.0) for pair in pairs], seed=0)
    started = time.process_time()
    model = getattr(models, name)(**settings, seed=0, verbose=False).fit(rows)
    seconds = time.process_time() - started
    frame, scores = wanted.to_frame(), np.zeros(len(wanted))
    items = np.array([rows.iid_map.get(item, -1) for item in frame["item"]])
    for user, at in frame.groupby("user", observed=True).indices.items():
        if user in rows.uid_map:
            every = np.ravel(model.score(rows.uid_map[user]))
            scores[at] = np.append(every, every.min())[items[at]]  # an unknown item comes last
    return scores, seconds


def _pooled(data: Observations) -> Interactions:
    return data.log + data.random if data.random else data.log


def _matrix(rows: Interactions, users: Vocabulary, items: Vocabulary) -> sparse.csr_array:
    pairs = users.encode(rows.users), items.encode(rows.items)
    return sparse.coo_array((np.ones(len(rows)), pairs), (len(users), len(items))).tocsr()
