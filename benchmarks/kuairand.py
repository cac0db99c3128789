"""What a random sample of each size gains on KuaiRand, alone and on top of a team's own model."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import unskew
from benchmarks.measure import Heading, Row
from benchmarks.peers import needs
from unskew.kinds.source import DataSource
from unskew.ops.workspace import find_workspace
from unskew.progress import silent
from unskew.stats.bootstrap import no_resampling, resample
from unskew.stats.metrics import metrics_of
from unskew.stats.scored import Scored

_TEST_ROWS = 300_000
_SIZES = 1_000, 6_000, 30_000, 100_000, 240_000
_SLOW_METHODS = {30_000: ["pooled"]}
_IDS = ["user", "item"]
_INPUTS = ["user_clicks", "item_clicks", "als"]
_METRICS = [metrics_of("debiasing")[name] for name in ("auc", "user_auc", "log_loss")]


@needs("implicit")
def curve(device: torch.device) -> Iterator[Row]:
    """KuaiRand's clicks, by the number of random rows"""
    workspace = find_workspace()
    source = DataSource(published="kuairand-clicks")
    data = source.read("kuairand-clicks", workspace, workspace / "data" / "01_raw", silent)
    log = data.log.to_frame().astype({"user": int, "item": int})
    random = data.random.to_frame().astype({"user": int, "item": int})
    random = random.sample(frac=1, random_state=0, ignore_index=True)
    random["als"] = _als_scores(log, random)
    test = random[:_TEST_ROWS]
    users, names = pd.factorize(test["user"])
    draws = resample(len(names))
    once = no_resampling(len(names))

    def fitted(size: int, method: str, **roles: Any) -> tuple[Scored, float]:
        sample = random[_TEST_ROWS : _TEST_ROWS + size]
        started = time.process_time()
        model = unskew.fit(
            log, user="user", item="item", label="label", random=sample, method=method, **roles
        )
        seconds = time.process_time() - started
        scores = model.predict(test)["score"].to_numpy()
        return Scored(users, len(names), test["label"].to_numpy(), scores), seconds

    def figures(scored: Scored) -> str:
        values = (metric.measure(scored, once).value for metric in _METRICS)
        return " / ".join(f"{value:.3f}".removeprefix("0") for value in values)

    described = _with_counts(random, log)
    cells: dict[str, dict[int, str]] = defaultdict(dict)
    seconds: dict[str, float] = {}  # of the largest sample that each was given
    for size in _SIZES:
        for name, peer in ("scikit-learn", _logistic_scores), ("LightGBM", _boosted_scores):
            started = time.process_time()
            scores = peer(described[_TEST_ROWS : _TEST_ROWS + size], described[:_TEST_ROWS])
            seconds[name] = time.process_time() - started
            cells[name][size] = figures(Scored(users, len(names), test["label"].to_numpy(), scores))
        for method in "popular", "corrected", "auto", *_SLOW_METHODS.get(size, ()):
            scored, seconds[f"`{method}`"] = fitted(size, method)
            cells[f"`{method}`"][size] = figures(scored)

        given, _ = fitted(size, "given", score="als")
        corrected, seconds["ALS, `corrected`"] = fitted(size, "corrected", score="als")
        cells["ALS, `given`"][size] = figures(given)
        cells["ALS, `corrected`"][size] = figures(corrected)
        for metric in _METRICS[:2]:
            gain = metric.measure(corrected, draws).gain_over(metric.measure(given, draws), True)
            found = gain.estimate()
            text = f"{found.value:+.3f} ({found.low:+.3f} to {found.high:+.3f})"
            cells[f"Its gain in {metric.title}"][size] = text

    yield Heading("Random rows", *(f"{size:,}" for size in _SIZES), "CPU seconds")
    for name, by_size in cells.items():
        cost = f"{seconds[name]:.1f}" if name in seconds else "–"
        yield name, *(by_size.get(size, "–") for size in _SIZES), cost


def _with_counts(rows: pd.DataFrame, log: pd.DataFrame) -> pd.DataFrame:
    """Add the logarithms of each user's and item's clicks in the log."""
    counts = {
        f"{side}_clicks": np.log1p(rows[side].map(log[side].value_counts()).fillna(0))
        for side in _IDS
    }
    return rows.assign(**counts)


def _logistic_scores(sample: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """A logistic regression on the random rows, with its penalty chosen by cross-validation."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), _IDS), (StandardScaler(), _INPUTS)
    )
    penalties = {"C": [0.03, 0.1, 0.3, 1, 3]}
    search = GridSearchCV(LogisticRegression(max_iter=500), penalties, scoring="neg_log_loss")
    return make_pipeline(columns, search).fit(sample, sample["label"]).predict_proba(test)[:, 1]


def _boosted_scores(sample: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Trees on the random rows, with ids as cross-fitted click rates, and tuned likewise."""
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import TargetEncoder

    encoder = TargetEncoder(cv=KFold(shuffle=True, random_state=0))
    columns = make_column_transformer((encoder, _IDS), ("passthrough", _INPUTS))
    trees = LGBMClassifier(learning_rate=0.05, n_jobs=1, random_state=0, verbose=-1)
    sizes = {"num_leaves": [4, 16], "n_estimators": [50, 200]}
    search = GridSearchCV(trees, sizes, scoring="neg_log_loss", cv=3)
    return make_pipeline(columns, search).fit(sample, sample["label"]).predict_proba(test)[:, 1]


def _als_scores(log: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Score the rows by `implicit`'s ALS with its defaults, trained on the log alone."""
    from implicit.cpu.als import AlternatingLeastSquares

    shape = [max(log[side].max(), rows[side].max()) + 1 for side in ("user", "item")]
    clicks = sparse.csr_matrix((log["label"], (log["user"], log["item"])), shape, np.float32)
    model = AlternatingLeastSquares(num_threads=1, random_state=0)
    model.fit(clicks, show_progress=False)
    user_vectors = model.user_factors[rows["user"]]
    item_vectors = model.item_factors[rows["item"]]
    return np.einsum("ij,ij->i", user_vectors, item_vectors)
