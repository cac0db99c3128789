"""`auto` and `bayes` against other libraries, on the same splits and inputs, one thread each."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import rivals
from benchmarks.measure import Row
from benchmarks.rivals import Scores
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.kinds.source import DataSource
from unskew.kinds.tasks import TASKS, method_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import LogSplit, split
from unskew.logs.data.vocabulary import Vocabulary
from unskew.ops.workspace import find_workspace
from unskew.progress import silent
from unskew.stats.bootstrap import Resampled, no_resampling, resample
from unskew.stats.metrics import Metric, metrics_of, squared_error
from unskew.stats.scored import Scored
from unskew.stats.verdict import Verdict

Benchmark = Callable[[torch.device], Iterator[Row]]
Results = dict[str, list[Scores]]
"""Each model's scores for each split's test rows."""

_PROTOCOL_A, _NINETY_TEN = (
    SplitConfig(validation=0.05, test=0.9),
    SplitConfig(validation=0.05, test=0.1),
)
_METRICS = metrics_of("debiasing", (5, 50)) | metrics_of("rating")
_METRICS["mse"] = Metric("mse", "squared error", squared_error, higher_is_better=False)


def needs(*modules: str) -> Callable[[Benchmark], Benchmark]:
    def decorate(benchmark: Benchmark) -> Benchmark:
        @wraps(benchmark)
        def run(device: torch.device) -> Iterator[Row]:
            if absent := [module for module in modules if not find_spec(module)]:
                fix = "`.venv/bin/pip install -e '.[peers]'` adds the peers"
                yield benchmark.__doc__, f"Skipped: {' and '.join(absent)} not installed", fix
                return
            threads = torch.get_num_threads()
            torch.set_num_threads(1)
            try:
                with threadpool_limits(1):
                    yield from benchmark(device)
            finally:
                torch.set_num_threads(threads)

        return run

    return decorate


@needs("myfm")
def on_coat(device: torch.device) -> Iterator[Row]:
    """Coat against myFM"""
    splits = _splits("coat", _PROTOCOL_A, 10, positive=">=4", features=True)
    results = _ours(splits, refit=False)
    results["myFM"] = [rivals.myfm(_all_but_test(s), s.test, 20, ordinal=True) for s in splits]
    fresh = [~np.isin(s.test.pair_keys(), s.training.log.pair_keys()) for s in splits]
    for name in "auc", "ndcg_5", "recall_5":
        yield _compared("Coat", name, splits, results)
        yield _compared("Coat without overlap", name, splits, results, fresh)
    yield _times("Coat", results)


@needs("myfm")
def on_coats_stars(device: torch.device) -> Iterator[Row]:
    """Coat's stars against myFM"""
    splits = _splits("coat", _PROTOCOL_A, 10, features=True)
    results = _ours(splits, True, "offsets")
    for label, ordinal in ("myFM", False), ("myFM ordinal", True):
        results[label] = [rivals.myfm(_all_but_test(s), s.test, 20, ordinal) for s in splits]
    fresh = [~np.isin(s.test.pair_keys(), s.training.log.pair_keys()) for s in splits]
    yield _compared("Coat's stars", "mse", splits, results)
    yield _compared("Coat's stars without overlap", "mse", splits, results, fresh)


@needs("myfm", "surprise")
def on_movielens_100k(device: torch.device) -> Iterator[Row]:
    """MovieLens 100K against myFM and Surprise"""
    splits = _splits("ml-100k", _NINETY_TEN, 2)
    results = _on_ratings(splits, 10, "cf-uica-sn")
    results["myFM ordinal"] = [rivals.myfm(_all_but_test(s), s.test, 10, True) for s in splits]
    for ours in "auto", "cf-uica-sn":
        yield _compared("MovieLens 100K", "rmse", splits, results, ours=ours)
    yield _times("MovieLens 100K", results)


@needs("myfm", "surprise")
def on_movielens_1m(device: torch.device) -> Iterator[Row]:
    """MovieLens 1M against myFM and Surprise"""
    splits = _splits("ml-1m", _NINETY_TEN, 1)
    results = _on_ratings(splits, 32, "autorec-item-sn")
    for ours in "auto", "autorec-item-sn":
        yield _compared("MovieLens 1M", "rmse", splits, results, ours=ours)
    yield _times("MovieLens 1M", results)


@needs("cornac")
def on_kuairec_clicks(device: torch.device) -> Iterator[Row]:
    """KuaiRec's positives against Cornac"""
    splits = _splits("kuairec-clicks", _PROTOCOL_A, 1, positive=">=2")
    results, training = _ours(splits, refit=False), splits[0].training
    data = Observations(training.log, training.random, training.context)
    held = len(training.validation)
    grids = {
        "BPR": [{"k": 64, "learning_rate": 0.02, "lambda_reg": value} for value in (0.001, 0.01)],
        "EASE": [{"lamb": value, "posB": False} for value in (2000, 200_000)],
    }

    def merit(scores: Scores) -> float:
        return _figure(_METRICS["user_auc"], training.validation, scores[0][:held])

    for name, grid in grids.items():
        wanted = training.validation + splits[0].test
        scores, seconds = max((rivals.cornac(data, wanted, name, **s) for s in grid), key=merit)
        results[f"Cornac {name}"] = [(scores[held:], seconds)]
    for name in "user_auc", "ndcg_50":
        yield _compared("KuaiRec's positives", name, splits, results)
    yield _times("KuaiRec's positives", results)


def _splits(name: str, shares: SplitConfig, count: int, **options: Any) -> list[LogSplit]:
    workspace = find_workspace()
    source = DataSource(published=name, **options)
    data = source.read(name, workspace, workspace / "data" / "01_raw", silent)
    return [split(data, shares, seed) for seed in range(count)]


def _all_but_test(parts: LogSplit) -> Observations:
    return parts.training.with_validation_rows()


def _fitted(method: str, parts: LogSplit, seed: int, refit: bool) -> Scores:
    task, training = TASKS[_all_but_test(parts).task], parts.training
    candidate, started = method_of(task, method).candidate({}), time.process_time()
    model = task.fit(
        candidate, training, task.profile(training), Job(seed, torch.device("cpu"), refit)
    )
    seconds = time.process_time() - started
    return model.predict(parts.test.to_frame())["score"].to_numpy(), seconds


def _ours(splits: Sequence[LogSplit], refit: bool, *others: str) -> Results:
    return {
        f"`{method}`": [_fitted(method, s, seed, refit) for seed, s in enumerate(splits)]
        for method in ("auto", "bayes", *others)
    }


def _on_ratings(splits: Sequence[LogSplit], rank: int, network: str) -> Results:
    log, validation = splits[0].training.log, splits[0].training.validation

    def error(penalty: float) -> float:
        scores, _ = rivals.surprise_svd(Observations(log), validation, penalty)
        return _figure(_METRICS["rmse"], validation, scores)

    svd = partial(rivals.surprise_svd, penalty=min((0.05, 0.1), key=error))
    return _ours(splits, True, network) | {
        "myFM": [rivals.myfm(_all_but_test(s), s.test, rank, ordinal=False) for s in splits],
        "Surprise SVD": [svd(_all_but_test(s), s.test) for s in splits],
    }


def _scored(rows: Interactions, scores: np.ndarray, users: Vocabulary) -> Scored:
    return Scored(users.encode(rows.users).astype(np.int64), len(users), rows.targets, scores)


def _figure(metric: Metric, rows: Interactions, scores: np.ndarray) -> float:
    users = Vocabulary.of(rows.users)
    return metric.measure(_scored(rows, scores, users), no_resampling(len(users))).value


def _compared(
    title: str,
    name: str,
    splits: Sequence[LogSplit],
    results: Results,
    kept: Sequence[np.ndarray] | None = None,
    ours: str = "auto",
) -> Row:
    """Every model's figure, and the paired gain of one of ours over the best peer."""
    metric, users = _METRICS[name], Vocabulary.of(*(s.test.users for s in splits))
    draws, kept = resample(len(users)), kept or [np.arange(len(s.test)) for s in splits]
    figures = {
        label: Resampled.mean(
            [
                metric.measure(_scored(s.test[rows], scores[rows], users), draws)
                for s, rows, (scores, _) in zip(splits, kept, by_split, strict=True)
            ]
        )
        for label, by_split in results.items()
    }
    peers = [label for label in figures if not label.startswith("`")]
    best = (max if metric.higher_is_better else min)(peers, key=lambda peer: figures[peer].value)
    verdict = Verdict.between(f"`{ours}`", best, metric, figures)
    gain = verdict.gain
    return (
        f"{title}, {metric.title}: `{ours}` against {best}",
        f"{verdict.outcome}: {gain.value:+.4f} ({gain.low:+.4f} to {gain.high:+.4f})",
        ", ".join(f"{label} {figure.value:.4f}" for label, figure in figures.items()),
    )


def _times(title: str, results: Results) -> Row:
    times = {label: np.median([seconds for _, seconds in runs]) for label, runs in results.items()}
    return (
        f"{title}, CPU time of a fit",
        ", ".join(f"{label} {taken / times['`bayes`']:.1f}×" for label, taken in times.items()),
        f"`bayes` takes {times['`bayes`']:.1f} s",
    )
