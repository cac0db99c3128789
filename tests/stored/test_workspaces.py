"""Workspaces that releases made, with `init`, `stages`, `retrain` and `kedro run`.

Commit 519f9f5 made `workspace`, and commit 8c24dcb `workspace-lists`. Their reports and their
copies of the package were removed, and their path was made `/shop`. `scores.json` has what their
models then gave. Never regenerate them.
"""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from kedro.io import DataCatalog

import unskew
from support.paths import STORED
from unskew.ops.store import Store
from unskew.pipelines.experiments import loader_of


def unpacked(name, workspace, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with tarfile.open(STORED / name) as archive:
        archive.extractall(workspace.folder, filter="data")
    workspace.folder /= "shop"
    monkeypatch.chdir(workspace.folder)
    return workspace


@pytest.fixture
def old(untracked, monkeypatch):
    return unpacked("workspace.tar.xz", untracked, monkeypatch)


def rows_for(name):
    if "ward" in str(name):
        return pd.read_csv("visits.csv", dtype={"visit": str})[:5]
    log = pd.read_csv("log.csv", dtype=str)[:5]
    return log.assign(user=log["who"], item=log["what"])


def reported(name):
    return json.loads(Path(f"data/08_reporting/{name}/metrics.json").read_text())


def test_its_models_and_mlflows_give_the_scores_that_they_gave(old):
    import mlflow

    scores = json.loads(Path("scores.json").read_text())
    for folder, expected in scores.items():
        found = unskew.load(folder).predict(rows_for(folder))["score"]
        assert found.tolist() == pytest.approx(expected, abs=1e-5)

    client = Store(old.folder).connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    sources = {
        f"data/06_models/{'ward' if m.name == 'boosting' else 'shop'}/{m.name}/seed-0": (
            m.artifact_location
        )
        for m in client.search_logged_models(experiments)
    }
    champion = client.get_model_version_by_alias("shop", "champion").source
    sources["data/registry/shop/version-1/data/model"] = champion
    assert len(sources) == 4
    for folder, source in sources.items():
        found = mlflow.pyfunc.load_model(source).predict(rows_for(folder))["score"]
        assert found.tolist() == pytest.approx(scores[folder], abs=1e-5)


def test_its_catalog_is_migrated_on_reading_and_loads_what_it_loaded(old):
    stored = Path("conf/base/catalog.yml").read_bytes()
    catalog = DataCatalog.from_config(loader_of(old.folder)["catalog"])
    assert catalog.load("shop.metrics") == reported("shop")
    assert catalog.load("shop.offsets_models")[1].method == "offsets"
    assert list(catalog.load("shop.splits")) == [0, 1]
    assert catalog.load("raw_folder").name == "01_raw"
    assert Path("conf/base/catalog.yml").read_bytes() == stored


def test_its_stored_stages_are_reported_on_and_dvcs_commands_run(old, monkeypatch):
    before, model = reported("shop"), Path("data/06_models/shop/offsets/seed-1/manifest.json")
    trained = model.stat().st_mtime_ns
    assert "Verdict" in old.kedro("--pipelines shop --only-missing-outputs").stdout
    assert model.stat().st_mtime_ns == trained
    old.kedro("--pipelines evaluate --namespaces shop")
    for method, row in before.items():
        assert reported("shop")[method]["rmse"] == pytest.approx(row["rmse"], abs=1e-5)

    monkeypatch.setenv("DVC_STAGE", "ward")
    before = reported("ward")["boosting"]["auc"]
    for name, stage in yaml.safe_load(Path("dvc.yaml").read_text())["stages"].items():
        if name.endswith("ward"):
            old.kedro(stage["cmd"].partition("kedro run")[2].partition("#")[0])
    # The stages split the table again, and that split is now stratified.
    assert before["low"] < reported("ward")["boosting"]["auc"]["value"] < before["high"]


def test_its_champion_gives_way_to_one_that_has_learnt_every_row(old, command, monkeypatch):
    monkeypatch.chdir(old.folder)
    result = json.loads(command("retrain shop").stdout)
    assert (result["champion"], result["gate"]["passed"]) == (2, True)
    assert unskew.load(result["model"])._record.profile.rows == len(pd.read_csv("log.csv"))
    assert json.loads(command("rollback shop").stdout)["champion"] == 1


def test_the_workspace_with_lists_scores_reports_and_retrains(untracked, command, monkeypatch):
    old = unpacked("workspace-lists.tar.xz", untracked, monkeypatch)
    for folder, expected in json.loads(Path("scores.json").read_text()).items():
        found = unskew.load(folder).predict(rows_for(folder))["score"]
        assert found.tolist() == pytest.approx(expected, abs=1e-5)
    for name in "buys", "stars":
        before = reported(name)["ease"]["catalogue_ndcg_10"]
        old.kedro(f"--pipelines evaluate --namespaces {name}")
        assert reported(name)["ease"]["catalogue_ndcg_10"] == pytest.approx(before)

    assert json.loads(command("rollback buys").stdout)["champion"] == 1
    assert json.loads(command("retrain buys").stdout)["champion"] == 3
    log = pd.read_csv("log.csv", dtype={"what": str})
    log.assign(stars=7 - log["stars"]).to_csv("log.csv", index=False)
    assert "flipped" in json.loads(command("retrain stars", code=3).stdout)["sentence"]
