"""What every method's model must do."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import unskew
from support.generated import PENALTIES, ROLES, confounded, frames, ratings
from unskew.kernels import portable, products
from unskew.kinds.tasks import TASKS
from unskew.logs.methods.bayes import settings as bayes_settings

# The recipes share the code behind -sn, so a few stand for all.
SAMPLED = "autorec", "naive", "autodebias", "res-dr-plus"
METHODS = {
    f"{task} {method.name}": (task, method)
    for task in ("debiasing", "rating")
    for method in TASKS[task].methods
    if not method.name.endswith("-sn") or method.name.startswith(SAMPLED)
    if not method.is_incumbent  # it needs a score beside each pair, and so makes no lists
}
pytestmark = pytest.mark.parametrize("name", METHODS)


@pytest.fixture(autouse=True)
def few_sweeps(monkeypatch):
    monkeypatch.setattr(bayes_settings, "_MOST_SWEEPS", 20)


def log_of(name):
    return ratings() if name.startswith("rating") else frames(confounded())[0]


def fit(name, **options):
    task, method = METHODS[name]
    quick = PENALTIES | {"hidden": 16, "epochs": 20}
    settings = {key: value for key, value in quick.items() if key in method.settings.model_fields}
    settings |= {"weights": {"uniform": 0.1}} if method.name in ("res-ips", "res-dr") else {}
    random = frames(confounded())[1] if task == "debiasing" else None
    options = {"settings": settings, "device": "cpu"} | options
    log = log_of(name).assign(time=lambda rows: np.random.default_rng(0).random(len(rows)))
    options |= {"time": "time"} if method.name == "next-item" else {}
    return unskew.fit(log, **ROLES, random=random, goal="liked", method=method.name, **options)


fitted = cache(fit)


def scores(model):
    return model.predict(log_of(model.task))["score"].to_numpy()


def test_it_learns_something(name):
    assert np.corrcoef(scores(fitted(name)), log_of(name)["label"])[0, 1] > 0.2


def test_the_same_seed_gives_the_same_model(name):
    assert (scores(fit(name)) == scores(fitted(name))).all()


def test_it_saves_and_loads_whole(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = unskew.load(tmp_path / "model")
    assert (scores(loaded) == scores(model)).all()
    assert_frame_equal(loaded.recommend(k=3), model.recommend(k=3))
    assert loaded.settings == json.loads(json.dumps(model.settings))
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}


def test_a_score_does_not_depend_on_its_batch(name):
    rows = log_of(name).iloc[[40, 3, 3]]
    alone, together = fitted(name).predict(rows)["score"], scores(fitted(name))[[40, 3, 3]]
    # The list methods multiply a block of users at once, in 32 bits.
    assert alone.tolist() == pytest.approx(together, rel=1e-5, abs=1e-7)
    assert fitted(name).predict(rows[:0]).empty


def test_unknown_ids_get_a_flagged_score(name):
    user, item, _ = log_of(name).iloc[0]
    rows = pd.DataFrame({"user": [user, "new", user, "new"], "item": [item, item, "new", "new"]})
    predicted = fitted(name).predict(rows)
    assert predicted["fallback"].tolist() == [False, True, True, True]
    assert np.isfinite(predicted["score"]).all()


def test_top_n_is_the_best_of_what_a_user_has_no_row_for(name):
    model, log = fitted(name), log_of(name)
    user = log["user"][0]
    rows = pd.concat(frames(confounded())) if model.task == "debiasing" else log
    unseen = sorted(set(log["item"]) - set(rows["item"][rows["user"] == user]))
    everything = model.predict(pd.DataFrame({"user": user, "item": unseen}))
    top = model.recommend([user, "new"], k=5)
    own = top[top["user"] == user]
    assert set(own["item"]) <= set(unseen)
    assert own["score"].tolist() == pytest.approx(everything["score"].nlargest(5).tolist(), 1e-5)
    assert top["fallback"].tolist() == [False] * 5 + [True] * 5


def test_an_unknown_setting_is_refused(name):
    with pytest.raises(unskew.ConfigError, match="unknown setting 'epocs'"):
        fit(name, settings={"epocs": 3})


def test_the_portable_kernels_train_the_same_model(name, monkeypatch):
    if name.endswith((" bayes", " auto")):
        pytest.skip("bayes has kernels of its own, and the other members of auto are tested alone")
    expected = scores(fitted(name))
    monkeypatch.setattr(products, "_backend", lambda _: portable)
    assert np.abs(scores(fit(name)) - expected).mean() < 2e-3


def test_a_gpu_trains_the_same_model_and_a_cpu_opens_it(name, cuda, tmp_path, monkeypatch):
    fit(name, device="cuda").save(tmp_path / "model")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert np.abs(scores(unskew.load(tmp_path / "model")) - scores(fitted(name))).mean() < 2e-3
