"""What the code does today, in a few numbers that a record keeps and is later checked against.

A method's fingerprint comes from its predictions on small generated data, so rewriting it changes
nothing and mending it does. Speed shows in no prediction, so timed code is known by its source.
"""

import ast
import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

import unskew
from unskew.kinds.tasks import TASKS, method_of

Fingerprint = list[float] | str | None
"""None matches nothing."""

PACKAGE = Path(unskew.__file__).parent
_TOLERANCE = 1e-4
"""As a share of the predictions' spread. It allows for sums that are taken in another order."""


def same(then: Fingerprint, now: Fingerprint) -> bool:
    if isinstance(then, list) and isinstance(now, list):
        return np.allclose(then, now, rtol=0, atol=_TOLERANCE * then[0])
    return then is not None and then == now


def take(names: Iterable[str], cache: Path) -> dict[str, Fingerprint]:
    """By `of`. They are kept in the folder `cache` until the package's source changes."""
    file, names = cache / f"{of_source('')}.json", set(names)
    taken = json.loads(file.read_text()) if file.exists() else {}
    if due := sorted(names - taken.keys()):
        with ProcessPoolExecutor(torch.get_num_threads(), get_context("spawn")) as pool:
            taken |= zip(due, pool.map(of, due), strict=True)
        cache.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(taken))
    return {name: taken[name] for name in names}


def of(name: str) -> Fingerprint:
    """The name is `audit`, `source:PATH` within the package, or `TASK:METHOD`, as `table:zero`."""
    kind, _, subject = name.partition(":")
    if kind == "source":
        return of_source(subject)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    values = _audits(rng) if kind == "audit" else _predictions(kind, subject, rng)
    sketch = np.random.default_rng(0).normal(size=(3, len(values))) @ values / len(values) ** 0.5
    return [float(f"{value:.7g}") for value in (values.std() or 1, *sketch)]


def of_source(path: str) -> str:
    """Of a module or a folder, but not of its comments, docstrings or layout."""
    place, digest = PACKAGE / path, hashlib.sha256()
    for file in [place] if place.is_file() else sorted(place.rglob("*.py")):
        tree = _WithoutDocstrings().visit(ast.parse(file.read_bytes()))
        digest.update(ast.unparse(tree).encode())
    return digest.hexdigest()[:12]


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _predictions(task: str, method: str, rng: np.random.Generator) -> np.ndarray:
    """With the method's defaults and its search, but a tenth of its schedule."""
    makers = {"table": _table, "series": _series, "counts": _counts}
    rows, roles = makers[task](rng) if task in makers else _log(rng, task)
    defaults = method_of(TASKS[task], method).settings().model_dump()
    shorter = {key: defaults[key] // 10 + 1 for key in ("epochs", "steps") if defaults.get(key)}
    model = unskew.fit(rows, **roles, method=method, settings=shorter, device="cpu")
    predicted = model.predict(rows)
    scores = predicted.filter(like="gene") if task == "counts" else predicted["score"]
    return scores.to_numpy(float).ravel()


def _audits(rng: np.random.Generator) -> np.ndarray:
    """The drift and the finding, for models whose drift runs from negligible to plain."""
    rows = np.where(rng.random((200, 40)) < rng.uniform(0.2, 1, (200, 1)), 1.0, np.nan)
    audits = [
        unskew.audit_sparsity(lambda x, w=w: 1 + w * np.nansum(x, 1), rows, rng.random(200))
        for w in np.geomspace(1e-6, 1e-2, 9)
    ]
    return np.ravel([(a.drift.value, a.outcome == "sparsity bias") for a in audits])


def _log(rng: np.random.Generator, task: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Users rate what they like more often."""
    taste = np.outer(rng.normal(size=60), rng.normal(size=40)) + rng.normal(size=40)
    user, item = np.indices(taste.shape).reshape(2, -1)
    stars = (3 + taste.ravel() + rng.normal(0, 0.5, taste.size)).round().clip(1, 5)
    pairs = pd.DataFrame({"user": user, "item": item, "label": stars})
    log, random = pairs[rng.random(len(pairs)) < stars / 8], pairs[rng.random(len(pairs)) < 0.2]
    roles = {"user": "user", "item": "item", "label": "label"}
    return log, roles if task == "rating" else roles | {"positive": ">=4", "random": random}


def _table(rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
    values = rng.normal(size=(150, 6)) + rng.normal(size=(150, 1))
    table = pd.DataFrame(values, columns=list("abcdef")).mask(rng.random(values.shape) < 0.2)
    return table.assign(label=rng.binomial(1, expit(2 * values[:, 0]))), {"label": "label"}


def _series(rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
    label, case = rng.integers(2, size=150), rng.integers(150, size=1200)
    time, variable = rng.integers(6, size=len(case)), rng.choice(list("abc"), len(case))
    events = {"id": case, "time": time, "variable": variable, "label": label[case]}
    events["value"] = rng.normal(label[case] * time / 3)
    return pd.DataFrame(events), {role: role for role in events}


def _counts(rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
    rates = rng.lognormal(0, 1, (3, 30))[rng.integers(3, size=60)] * rng.lognormal(0, 0.4, (60, 1))
    table = pd.DataFrame(rng.poisson(rates)).add_prefix("gene")
    return table.rename(index="cell{}".format).reset_index(), {"counts": True}
