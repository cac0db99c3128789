from dataclasses import asdict
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from support.generated import ROLES, ratings
from support.paths import STORED
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.io.download import fetch
from unskew.kernels import Entries, Pattern
from unskew.kinds.readers import published
from unskew.kinds.tasks import TASKS
from unskew.logs.data import splits
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.diagnostics import sparsity_audit
from unskew.logs.diagnostics.row_reader import reader_of
from unskew.logs.diagnostics.sparsity_audit import audit_in_training, audit_recommender
from unskew.logs.model import parts_of

TASK = TASKS["rating"]
CPU = torch.device("cpu")
READERS = [name for name in TASK.names() if name.startswith(("autorec", "cf-"))]
LOG = Interactions.from_frame(ratings())
QUICK = {"penalty": 3, "hidden": 8, "epochs": 10}


@cache
def fitted(method, **settings):
    settings = {} if method == "offsets" else QUICK | settings
    return unskew.fit(ratings(), **ROLES, method=method, settings=settings)


def audits_of(models, split):
    audits = {name: audit_in_training(parts_of(model), split) for name, model in models.items()}
    return {name: audit for name, audit in audits.items() if audit}


@pytest.mark.parametrize(
    ("method", "settings"),
    [*((name, {}) for name in READERS), ("autorec-user-sn", {"layers": 2, "k": "mean"})],
)
def test_a_saved_model_rereads_its_own_rows_to_its_own_scores(method, settings, tmp_path):
    fitted(method, **settings).save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    reader = reader_of(parts_of(model))
    rows = np.array([7, 2, 30])
    columns = np.array([4, 0])
    other = "user" if reader.side == "item" else "item"
    log = ratings()
    row = pd.Index(reader.rows.ids[rows]).get_indexer(log[reader.side])
    log = log[row >= 0]
    row = row[row >= 0]
    column = reader.columns.ids.get_indexer(log[other])
    pattern, order = Pattern.of(row, column, (3, len(reader.columns)), CPU)
    labels = torch.tensor(log["label"].to_numpy()[order], dtype=torch.float32)
    ids = reader.rows.ids[rows], reader.columns.ids[columns]
    pairs = pd.MultiIndex.from_product(ids, names=[reader.side, other]).to_frame(index=False)
    expected = model.predict(pairs)["score"].to_numpy().reshape(3, 2)
    assert reader.scores(Entries(pattern, labels), rows, columns) == pytest.approx(expected, 1e-4)
    assert reader.scores(Entries(pattern, 6 - labels), rows, columns) != pytest.approx(expected)


def test_a_model_of_the_first_release_is_audited():
    folder = STORED
    model = unskew.load(folder / "models/autorec-item-sn")
    pairs = pd.read_csv(folder / "scores.csv")
    users = reader_of(parts_of(model)).columns.ids
    rows = pd.DataFrame({"user": users, "item": pairs["item"][0], "label": np.arange(len(users))})
    found = audit_recommender(parts_of(model), Interactions.from_frame(rows))
    assert (found.outcome, found.drift.n) == ("cannot tell", 1)
    assert 0 < abs(found.drift.value) < 4


def test_a_model_that_reads_no_row_has_no_drift_and_says_why():
    found = audit_recommender(parts_of(fitted("offsets")), LOG)
    assert found.drift.interval() == {"value": 0, "low": 0, "high": 0}
    assert "It reads no row" in found.sentence


def test_new_rows_are_read_and_unknown_columns_are_refused():
    model = fitted("autorec-item")
    log = ratings()
    renamed = Interactions.from_frame(log.assign(item="new" + log["item"]))
    assert asdict(audit_recommender(parts_of(model), renamed)) == asdict(
        audit_recommender(parts_of(model), LOG)
    )
    with pytest.raises(unskew.DataError, match="knows none of these rows' users"):
        audit_recommender(
            parts_of(model), Interactions.from_frame(log.assign(user="new" + log["user"]))
        )


def test_the_sample_is_bounded(monkeypatch):
    monkeypatch.setattr(sparsity_audit, "_MOST_ROWS", 30)
    monkeypatch.setattr(sparsity_audit, "_LONGEST_ROW", 12)
    found = audit_recommender(parts_of(fitted("cf-uica")), LOG)
    assert found.drift.n == 30
    assert [point.at for point in found.target_by_count] == [12]


def test_an_experiment_audits_what_it_can(caplog):
    models = {name: fitted(name) for name in ("offsets", "cf-nade-user")}
    shares = SplitConfig(validation=0.1, test=0.1)
    assert list(audits_of(models, splits.split(Observations(LOG), shares, 0))) == ["cf-nade-user"]
    short_rows = Observations(Interactions.from_frame(ratings().groupby("user").head(3)))
    assert not audits_of(models, splits.split(short_rows, shares, 0))
    assert "cf-nade-user is not audited" in caplog.text


def test_normalisation_halves_item_autorecs_drift_on_movielens(mirror, tmp_path):
    source = published("ml-100k")
    split = splits.split(
        source.read(fetch(source, tmp_path)), SplitConfig(validation=0.02, test=0.1), 0
    )
    models = {
        name: TASK.fit(candidate, split.training, TASK.profile(split.training), Job(0, CPU))
        for name, penalty in (("autorec-item", 300), ("autorec-item-sn", 600))
        for candidate in [TASK.find(name).candidate({"penalty": penalty, "epochs": 40})]
    }
    plain, normalised = audits_of(models, split).values()
    assert plain.outcome == "sparsity bias"
    assert abs(normalised.drift.value) < abs(plain.drift.value) / 2
