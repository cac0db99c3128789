"""Simulated cells, and short ways to fit them."""

import numpy as np
import pandas as pd
import torch

from unskew.core.search import Job
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.task import COUNTS

QUICK = {
    "hidden": 8,
    "steps": 20,
    "rank": 4,
    "iterations": 3,
    "penalty": 10,
    "noise": 1.3,
    "width": 1,
}
MARKERS = 10


def cells(number=90, genes=40, seed=0):
    """Even and odd cells are two types. The first genes are in even cells only."""
    rng = np.random.default_rng(seed)
    rates = np.exp(rng.normal(0.5, 0.8, (2, genes)))
    rates[0, :MARKERS], rates[1, :MARKERS] = 5, 0
    counts = rng.poisson(rates[np.arange(number) % 2] * rng.lognormal(0, 0.3, (number, 1)))
    names = [f"cell{n}" for n in range(number)], [f"gene{n}" for n in range(genes)]
    return pd.DataFrame(counts, *names)


def with_rare_type(n_rare):
    """600 shallow cells of three types, and a few that alone have the first `MARKERS` genes."""
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(-1, 1, 400) + rng.normal(0, 0.6, (3, 400)))[np.arange(600) % 3]
    is_rare = np.isin(np.arange(600), rng.choice(600, n_rare, replace=False))
    rates[:, :MARKERS] = 6 * is_rare[:, None]
    counts = rng.poisson(rates * rng.lognormal(0, 0.4, (600, 1)))
    return pd.DataFrame(counts).add_prefix("gene").add_prefix("cell", axis=0), is_rare


def candidate(method, **settings):
    method = COUNTS.find(method)
    quick = {k: v for k, v in QUICK.items() if k in method.settings.model_fields}
    return method.candidate(quick | settings)


def fit(counts, method="low-rank", seed=0, device="cpu", refit=True, **settings):
    counts = read_counts(counts) if isinstance(counts, pd.DataFrame) else counts
    training, job = COUNTS.hold_out(counts, seed), Job(seed, torch.device(device), refit=refit)
    return COUNTS.fit(candidate(method, **settings), training, COUNTS.profile(training), job)


def estimates(model, frame):
    return model.predict(frame).set_index("cell").drop(columns="fallback").sort_index(axis=1)


def logs(frame):
    totals = frame.sum(axis=1)
    return np.log2(1 + frame.div(totals, axis=0).fillna(0) * totals[totals > 0].median())
