"""Every method of every kind of data trains on the stand-in for a GPU as it does on the CPU."""

import numpy as np
import pandas as pd
import pytest

from support import cells
from support.fake_gpu import fake_gpu
from support.generated import EVENTS, ROLES, TABLE, confounded, frames, patients, ratings, stays
from unskew.core.search import Job
from unskew.kinds.readers import reader_for
from unskew.kinds.tasks import TASKS
from unskew.logs.methods.bayes import settings as bayes_settings
from unskew.tables.fillers import gain

METHODS = {f"{task.name} {m.name}": m for task in TASKS.values() for m in task.methods}
QUICK = {"penalty": 3, "offset_penalty": 2, "epochs": 2, "steps": 3, "hidden": 8, "trees": 5}
FEATURES = pd.DataFrame({"item": range(30), "kind": np.arange(30) % 4, "size": np.arange(30) % 7})


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(bayes_settings, "_MOST_SWEEPS", 20)
    monkeypatch.setattr(gain, "_MAX_STEPS", 5)
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)


def data_of(task, method):
    """Return rows, their roles, and rows to score."""
    if task == "rating":
        log = ratings(40, 30)
        return log, ROLES, log
    if task == "debiasing":
        log, random = frames(confounded(users=40, items=30, random_rows=400))
        log = log.assign(time=np.random.default_rng(0).random(len(log)), own=0.5)
        roles = ROLES | {"random": random, "goal": "liked"}
        if method.name == "next-item":
            roles["time"] = "time"
        if method.is_incumbent:
            own = np.random.default_rng(0).random(len(random))
            roles |= {"random": random.assign(own=own), "score": "own"}
        return log, roles, log
    if task == "table":
        table = patients(100)
        if not method.candidate({}).access.needs_random:
            return table, TABLE, table
        table = patients(300).assign(drawn=np.arange(300) % 2, own=np.arange(300) % 7)
        return table, TABLE | {"random_flag": "drawn", "score": "own"}, table
    if task == "series":
        events, outcomes = stays(60)
        return events, EVENTS | {"outcomes": outcomes}, events
    if task == "density":
        bits = pd.DataFrame(np.random.default_rng(0).integers(2, size=(80, 6)), columns=[*"abcdef"])
        return bits, {}, bits
    counts = cells.cells()
    return counts, {"counts": True}, counts


def assert_trains_alike(name, settings=None, **more_roles):
    """Return the operators that ran on the GPU."""
    method = METHODS[name]
    task = TASKS[name.split()[0]]
    rows, roles, to_score = data_of(task.name, method)
    reader, roles = reader_for(roles | more_roles)
    data = reader.read(rows, roles).data
    quick = {key: value for key, value in QUICK.items() if key in method.settings.model_fields}
    if "weights" in method.settings.model_fields:
        weights = method.candidate({}).settings.model_dump()["weights"]
        quick["weights"] = {term: 0.1 for term in weights if weights[term] is None}
    candidate = method.candidate(quick | (settings or {}))

    with fake_gpu() as operators:
        model = task.fit_all(candidate, data, Job.final(0, "cuda"))
    scores = model.predict(to_score).select_dtypes(float)  # the GPU has gone by now
    on_cpu = task.fit_all(candidate, data, Job.final(0, "cpu"))
    expected = on_cpu.predict(to_score).select_dtypes(float)
    assert np.abs(scores - expected).mean(axis=None) < 2e-3
    return operators


@pytest.mark.parametrize("name", [name for name in METHODS if METHODS[name].learner])
def test_every_method(name):
    operators = assert_trains_alike(name)
    if "epochs" in METHODS[name].settings.model_fields:
        assert "_fused_adam_" in operators


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in METHODS if not METHODS[name].learner])
def test_every_blend(name):
    assert_trains_alike(name)


@pytest.mark.parametrize(
    ("name", "settings", "roles"),
    [
        ("debiasing res-dr-sn", {"backbone": "neural"}, {"item_features": FEATURES}),
        ("debiasing ips", {"propensity": "naive-bayes", "patience": 1}, {}),
        ("debiasing autodebias", {}, {"item_features": FEATURES}),
        ("rating autorec-user-sn", {"layers": 2, "patience": 1}, {}),
        ("table zero", {"balanced": True}, {}),
        ("table zero", {"balanced": True}, {"label": "ward", "classes": True}),
        ("table zero", {}, {"label": "sodium"}),
        ("density made-sn", {"masks": 2}, {}),
        ("counts autoimpute-sn", {"recipe": "paper", "zeros": "missing"}, {}),
    ],
)
def test_settings_that_take_other_paths(name, settings, roles):
    assert assert_trains_alike(name, settings, **roles)
