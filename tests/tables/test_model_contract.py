"""What every method for tables and series must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import unskew
from support.generated import EVENTS, TABLE, patients, stays
from unskew.kinds.tasks import TASKS
from unskew.tables.fillers import gain

METHODS = {f"{task} {m.name}": m for task in ("table", "series") for m in TASKS[task].methods}
QUICK = {"penalty": 1, "epochs": 10, "trees": 40, "learning_rate": 0.03}
pytestmark = pytest.mark.parametrize("name", METHODS)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(gain, "_MAX_STEPS", 50)
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)


def data_of(name, seed=0):
    if name.startswith("table"):
        table = patients(seed=seed)
        if METHODS[name].candidate({}).access.needs_random:
            own = table["lactate"].fillna(2) + table["age"].fillna(55) / 12
            table = table.assign(drawn=table.index % 2, own=own)
            return table, TABLE | {"random_flag": "drawn", "score": "own"}, table["died"]
        return table, TABLE, table["died"]
    events, outcomes = stays(seed=seed)
    return events, EVENTS | {"outcomes": outcomes}, outcomes["died"]


def fit(name, device="cpu"):
    method = METHODS[name]
    rows, roles, _ = data_of(name)
    settings = {key: value for key, value in QUICK.items() if key in method.settings.model_fields}
    return unskew.fit(rows, **roles, method=method.name, settings=settings, device=device)


fitted = cache(fit)


def scores(model, name):
    return model.predict(data_of(name, seed=1)[0])["score"].to_numpy()


def test_it_predicts_new_rows(name):
    assert roc_auc_score(data_of(name, seed=1)[2], scores(fitted(name), name)) > 0.7


def test_a_seed_repeats_and_the_callers_generator_is_left_alone(name):
    expected = scores(fitted(name), name)
    state = torch.get_rng_state()
    assert (scores(fit(name), name) == expected).all()
    assert torch.get_rng_state().equal(state)


def test_it_saves_and_loads_whole(name, tmp_path):
    fitted(name).save(tmp_path)
    assert (scores(unskew.load(tmp_path), name) == scores(fitted(name), name)).all()
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


def test_a_score_does_not_depend_on_its_batch(name):
    rows = data_of(name, seed=1)[0]
    ids = rows.iloc[:, 0]
    for row in (3, 40):
        alone = fitted(name).predict(rows[ids == ids[row]])["score"].item()
        assert alone == pytest.approx(scores(fitted(name), name)[row], abs=1e-5)
    assert fitted(name).predict(rows[:0]).empty


def test_an_empty_row_gets_a_finite_flagged_score(name):
    rows = data_of(name)[0][:2].copy()
    if name.startswith("series"):
        rows.loc[0, "value"] = np.nan
    else:
        rows.loc[0, rows.columns[1:].drop("own", errors="ignore")] = np.nan
    predicted = fitted(name).predict(rows)
    assert predicted["fallback"].tolist() == [True, False]
    assert pd.Series(predicted["score"]).between(0, 1).all()


def test_a_gpu_trains_as_good_a_model_and_a_cpu_opens_it(name, cuda, tmp_path):
    fit(name, "cuda").save(tmp_path)
    assert np.abs(scores(unskew.load(tmp_path), name) - scores(fitted(name), name)).mean() < 0.05
