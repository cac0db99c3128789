"""DVC reruns what has changed, or the run is refused. It loses nothing of the user's."""

import json
import sqlite3
from contextlib import closing

import pytest
import yaml

import unskew
from support.generated import ROLES, ratings
from unskew.ops.scaffold import initialise
from unskew.pipelines import dvc_stages

STARS = {
    "source": {"files": {"log": "stars.csv", **ROLES}},
    "task": "rating",
    "split": {"validation": 0.1, "test": 0.2},
    "methods": ["offsets"],
    "settings": {"offsets": {"penalty": 3, "epochs": 3}},
}
OURS = "unskew.pipelines.datasets"
SQL = {"type": "pandas.SQLTableDataset", "table_name": "stars", "credentials": "database"}
VERSIONED = {
    "demo.report": {"type": "text.TextDataset", "filepath": "data/08_reporting/demo/report.html"},
    "demo.metrics": {"type": "json.JSONDataset", "filepath": "data/08_reporting/demo/metrics.json"},
    "demo.{method}_models": {
        "type": f"{OURS}.MethodDataset",
        "filepath": "data/06_models/demo/{method}",
    },
}
VERSIONED = {name: entry | {"versioned": True} for name, entry in VERSIONED.items()}


@pytest.fixture
def shop(untracked):
    untracked.define("demo", STARS)
    ratings().to_csv(untracked.folder / "stars.csv", index=False)
    dvc_stages.write(untracked.folder, ["demo"])
    return untracked


def add(workspace, file, entries):
    with (workspace.folder / "conf" / file).open("a") as text:
        text.write(yaml.safe_dump(entries))


def written(workspace):
    return yaml.safe_load((workspace.folder / "dvc.yaml").read_text())["stages"]


def stages(workspace):
    dvc_stages.write(workspace.folder, ["demo"])
    return written(workspace)


def test_a_key_that_the_file_omits_is_watched_with_the_whole_experiment(shop, monkeypatch):
    assert written(shop)["split-demo"]["params"] == [{"conf/base/experiments/demo.yml": ["demo"]}]
    shop.define("demo", STARS | {"seeds": 2})
    monkeypatch.setenv("DVC_STAGE", "ingest-demo")
    shop.kedro("--pipelines ingest")


@pytest.mark.parametrize(
    "entry",
    [
        SQL,
        {"type": "pandas.SQLQueryDataset", "filepath": "query.sql", "credentials": "database"},
        {"type": f"{OURS}.FolderDataset", "filepath": "s3://shop/stars.csv"},
    ],
)
def test_a_source_that_dvc_cannot_watch_is_read_every_time(shop, entry):
    assert "always_changed" not in written(shop)["ingest-demo"]
    add(shop, "base/catalog_sources.yml", {"demo.raw_log": entry})
    always = [name for name, stage in stages(shop).items() if stage.get("always_changed")]
    assert always == ["ingest-demo"]
    assert "conf/base/catalog_sources.yml" in written(shop)["ingest-demo"]["deps"]


def test_a_remote_link_between_two_stages_is_refused(shop):
    entry = {"type": f"{OURS}.SplitsDataset", "filepath": "s3://shop/splits"}
    add(shop, "base/catalog.yml", {"demo.splits": entry})
    with pytest.raises(unskew.ConfigError, match=r"demo\.splits is not on this disk"):
        stages(shop)


def test_a_source_that_dvc_would_delete_is_refused(shop):
    source = {"files": {"log": "data/03_primary/demo/stars.csv", **ROLES}}
    shop.define("demo", STARS | {"source": source})
    with pytest.raises(unskew.DataError, match="would change"):
        stages(shop)


def test_an_interpolated_value_is_watched_where_it_lies(shop):
    add(shop, "base/globals.yml", {"share": 0.3})
    shop.define("demo", STARS | {"split": {"validation": 0.1, "test": "${globals:share}"}})
    assert "conf/base" in stages(shop)["split-demo"]["deps"]


def test_a_local_entry_is_refused_only_if_the_experiment_uses_it(shop, monkeypatch):
    entry = {"type": f"{OURS}.FolderDataset", "filepath": "mine.csv"}
    monkeypatch.setenv("DVC_STAGE", "ingest-demo")
    add(shop, "local/catalog.yml", {"other.raw_log": entry})
    shop.kedro("--pipelines ingest")
    add(shop, "local/catalog.yml", {"demo.raw_log": entry})
    assert "changes the entry of demo.raw_log" in shop.kedro("--pipelines ingest", code=2).stderr


@pytest.mark.parametrize("catalog", ["base/catalog.yml", "local/catalog.yml"])
def test_versioned_outputs_persist_before_there_is_a_version_to_erase(shop, catalog):
    add(shop, catalog, VERSIONED)
    shop.kedro("--pipelines ingest")
    for found in written(shop), stages(shop):
        outs = found["compare-demo"]["outs"]
        assert {path for out in outs if isinstance(out, dict) for path in out} == {
            "data/06_models/demo",
            "data/08_reporting/demo/metrics.json",
            "data/08_reporting/demo/report.html",
        }


@pytest.mark.parametrize(
    "theirs",
    [
        "# Ours.\nvars: [{a: 010}]\nstages:\n    # Why.\n    export:\n        desc: no  # sic\n",
        "# Ours.\nvars:\n- params.yaml\n",
        "stages:\n  export: {cmd: 'true'}\nplots:\n- a.csv",
    ],
)
def test_the_users_lines_of_dvc_yaml_stay_as_typed(shop, theirs):
    file = shop.folder / "dvc.yaml"
    file.write_text(theirs)
    assert "compare-demo" in stages(shop)
    once = file.read_text()
    stages(shop)
    assert file.read_text() == once
    lines = theirs.splitlines()
    assert [line for line in once.splitlines() if line in lines] == lines


@pytest.mark.slow
def test_dvc_follows_a_database_keeps_versions_and_refuses_a_local_entry(workspace):
    folder = workspace.folder
    workspace.run("git init -q")
    (folder / "conf/base/experiments/demo.yml").unlink()
    initialise(folder)
    workspace.run("dvc config core.autostage true")
    workspace.define("demo", STARS)
    add(workspace, "base/catalog.yml", {"demo.raw_log": SQL} | VERSIONED)
    add(workspace, "local/credentials.yml", {"database": {"con": f"sqlite:///{folder}/shop.db"}})
    stages(workspace)

    def reports_after_a_run(rows):
        with closing(sqlite3.connect(folder / "shop.db")) as database:
            ratings()[:rows].to_sql("stars", database, if_exists="replace")
        workspace.run("dvc repro")
        return len(list(folder.glob("data/08_reporting/demo/report.html/*/report.html")))

    assert [reports_after_a_run(rows) for rows in (900, 900, 1200)] == [1, 1, 2]
    assert "credentials" not in workspace.run("git ls-files").stdout

    def changed():
        return str(json.loads(workspace.run("dvc status --json").stdout))

    add(workspace, "local/credentials.yml", {"other": {"con": "sqlite://"}})
    assert "conf/local" not in changed()
    add(workspace, "local/catalog.yml", {"demo.raw_log": SQL | {"table_name": "others"}})
    assert "conf/local" in changed()
    assert "DVC cannot see" in workspace.run("dvc repro", code=255).stderr
