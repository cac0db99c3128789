import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import TABLE, patients, ratings
from unskew.ops.champion import ChampionLoader, model_source
from unskew.ops.registry import Registry

SHOP = {
    "source": {"files": {"log": "log.csv", "user": "who", "item": "what", "label": "stars"}},
    "task": "rating",
    "split": {"validation": 0.1, "test": 0.1},
    "seeds": 1,
    "methods": ["offsets"],
    "retrain": {"gate": 0.2},
}
RUINED = {"settings": {"offsets": {"penalty": 1e6}}}
LOG = (
    ratings(users=200)
    .set_axis(["who", "what", "stars"], axis=1)
    .sample(frac=1, random_state=0, ignore_index=True)
)


class Shop:
    def __init__(self, workspace, command):
        self.workspace, self.command = workspace, command
        self.registry = Registry(workspace.folder, "shop")
        workspace.define("shop", SHOP)
        self.grow(0.4)
        self.first = self.retrain()

    def grow(self, share):
        LOG[: int(share * len(LOG))].to_csv("log.csv", index=False)

    def retrain(self, options="", code=0):
        return json.loads(self.command(f"retrain shop {options}", code).stdout)

    def served(self, folder=None):
        return model_source("shop", folder or self.workspace.folder)().model.predict(LOG[:9])

    def in_mlflow(self, uri=None):
        import mlflow

        uri = uri or f"sqlite:///{Path('mlflow.db').absolute()}"
        source = mlflow.MlflowClient(uri, uri).get_model_version_by_alias("shop", "champion").source
        folder = mlflow.artifacts.download_artifacts(source, tracking_uri=uri)
        return mlflow.pyfunc.load_model(folder).predict(LOG[["who", "what"]][:9])


@pytest.fixture
def shop(workspace, command):
    return Shop(workspace, command)


def test_a_challenger_is_promoted_or_refused_and_a_promotion_can_be_undone(shop, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    first = shop.served()
    assert (shop.first["outcome"], shop.retrain()["outcome"]) == ("promoted", "unchanged")
    assert "no earlier champion" in shop.command("rollback shop", code=2).stderr

    shop.grow(1)
    better = shop.retrain()
    assert (better["outcome"], better["champion"]) == ("promoted", 2)
    assert better["gate"]["gain"]["value"] > 0
    assert better["drift"]["observed_count"] == pytest.approx(1.5, abs=0.2)
    assert "mean count" in better["drift"]["alerts"][0]
    assert unskew.load(better["model"])._record.trials == [], "nothing is searched again"
    assert unskew.load(better["model"])._record.profile.rows == len(LOG)
    second = shop.served()
    assert shop.in_mlflow().equals(second)

    shop.workspace.define("shop", SHOP | RUINED)
    for _ in range(2):
        assert shop.retrain(code=3)["outcome"] == "refused"
    assert shop.served().equals(second)

    assert json.loads(shop.command("rollback shop").stdout)["champion"] == 1
    assert shop.served().equals(first)
    assert shop.in_mlflow().equals(first)

    shop.workspace.define("shop", SHOP | {"seeds": [5]})
    assert shop.retrain()["champion"] == 3


def test_a_refusal_is_a_run_in_mlflow_and_stands_until_the_data_is_mended(shop):
    first, known = shop.served(), int(0.4 * len(LOG))
    spoilt = LOG.assign(stars=LOG["stars"].mask(LOG.index >= known, 6 - LOG["stars"]))
    spoilt[: 2 * known].to_csv("log.csv", index=False)
    refusal = shop.retrain(code=3)
    assert "label_relation" in [fault["check"] for fault in refusal["faults"]]
    assert "--force" in refusal["sentence"]
    assert refusal["sentence"] in shop.retrain(code=3)["sentence"]
    assert shop.served().equals(first)
    (run,) = shop.workspace.runs("shop", "tags.outcome = 'refused'")
    assert run.data.tags["mlflow.note.content"] == refusal["sentence"]
    assert run.data.metrics["drift/exposure"] == refusal["drift"]["exposure"]

    shop.grow(1)
    assert shop.retrain()["outcome"] == "promoted"


def test_old_versions_are_pruned_but_never_the_champion_or_the_one_before(shop):
    import mlflow

    def on_disk():
        return sorted(path.name for path in shop.registry.folder.glob("*-[0-9]*"))

    for _ in range(3):
        shop.retrain("--force")
    assert len(on_disk()) == 8
    shop.command("rollback shop")
    shop.workspace.define("shop", SHOP | {"retrain": {"gate": 0.2, "keep": 2}})
    assert shop.retrain()["outcome"] == "unchanged"
    assert [name[-1] for name in on_disk() if "version" in name] == ["2", "3", "4"]
    assert "rows-1.parquet" not in on_disk()
    uri = f"sqlite:///{Path('mlflow.db').absolute()}"
    versions = mlflow.MlflowClient(uri, uri).search_model_versions("name = 'shop'")
    assert sorted(version.source[-1] for version in versions) == ["2", "3", "4"]
    assert json.loads(shop.command("rollback shop").stdout)["champion"] == 2

    shop.workspace.define("shop", SHOP | {"retrain": {"keep": 1}})
    assert "retrain.keep" in shop.command("retrain shop", code=2).stderr


def test_a_tables_champion_is_judged_despite_new_columns_and_categories(workspace, command):
    table = patients(1500)
    clinic = {"source": {"table": {"file": "visits.csv", **TABLE}}, "task": "table"}
    clinic |= {"methods": ["boosting"], "retrain": {"gate": 0.3, "margin": 0.05}}
    workspace.define("shop", SHOP | clinic | {"settings": {"all": {"trees": 60, "penalty": 1}}})
    table[:1000].to_csv("visits.csv", index=False)
    command("retrain shop")
    table.loc[1350:, ["ward", "excess"]] = "burns", np.nan
    table.assign(added=1)[["added", *table.columns[::-1]]].to_csv("visits.csv", index=False)
    facts = json.loads(command("retrain shop").stdout)
    assert facts["gate"]["champion"] > 0.8
    assert facts["new_rows"] == 500
    assert facts["drift"]["exposure"] == pytest.approx(0.3 * 0.85, abs=0.05)
    assert facts["drift"]["unknown_ids"] == pytest.approx(0.3)


def test_a_second_retraining_is_told_that_the_first_is_busy(shop):
    with shop.registry.locked():
        assert "Another process" in shop.command("retrain shop", code=4).stderr


@pytest.mark.parametrize("fails", ["version-2", "state.json"])
def test_a_full_disk_leaves_the_champion_and_the_next_run_promotes(shop, monkeypatch, fails):
    first, replace = shop.served(), Path.replace

    def full(path, target):
        if Path(target).name == fails:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    shop.grow(1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        assert "No space left" in shop.command("retrain shop", code=2).stderr
    assert shop.served().equals(first)
    assert shop.retrain()["champion"] == (3 if fails == "state.json" else 2)


@pytest.mark.slow
def test_a_kill_during_promotion_leaves_the_champion_and_needs_no_cleaning(shop):
    first = shop.served()
    shop.grow(1)
    script = (
        "import os, pathlib, unskew.cli.main as cli; replace = pathlib.Path.replace\n"
        "pathlib.Path.replace = lambda p, to: os.kill(os.getpid(), 9) "
        "if p.name == 'state.json' else replace(p, to)\n"
        "cli.main(['retrain', 'shop'])"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert shop.served().equals(first)
    assert shop.retrain()["champion"] == 3
    assert shop.in_mlflow().equals(shop.served())
    assert not list(shop.registry.folder.rglob(".staging-*"))


@pytest.mark.parametrize("fault", ["truncated", "newer"])
def test_when_the_champion_will_not_open_the_one_before_it_serves(shop, fault):
    first = shop.served()
    shop.grow(1)
    folder = Path(shop.retrain()["model"])
    if fault == "truncated":
        next(folder.glob("*.safetensors")).write_bytes(b"cut")
    else:
        manifest = folder / "manifest.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    assert shop.served().equals(first)
    if fault == "truncated":
        assert shop.retrain()["champion"] == 3
    else:
        assert "Upgrade unskew" in shop.command("retrain shop", code=2).stderr


@pytest.mark.parametrize("mishap", ["restored", "deleted"])
def test_a_version_is_never_written_twice_whatever_befalls_the_state(shop, mishap):
    state = shop.registry.folder / "state.json"
    backup = state.read_bytes()
    shop.grow(0.7)
    shop.retrain("--force")
    server = ChampionLoader(shop.registry)
    server.current()
    before = {path: path.read_bytes() for path in shop.registry.folder.glob("*/data/model/*")}
    state.write_bytes(backup) if mishap == "restored" else state.unlink()
    shop.grow(1)
    result = shop.command("retrain shop --force")
    assert json.loads(result.stdout)["champion"] == 3
    assert "does not know version 2" in result.stderr
    assert before == {path: path.read_bytes() for path in before}
    assert server.current().model.predict(LOG[:9]).equals(shop.served())


def test_a_server_follows_a_registry_that_was_made_anew(shop):
    server = ChampionLoader(shop.registry)
    old = server.current()
    shutil.rmtree(shop.registry.folder)
    assert server.current() is old
    shop.grow(1)
    assert shop.retrain()["champion"] == 1
    assert server.current().model.predict(LOG[:9]).equals(shop.served())


def test_a_rollback_passes_over_damaged_versions_but_never_leaves_none(shop):
    for _ in range(2):
        shop.retrain("--force")
    weights = sorted(shop.registry.folder.glob("*/data/model/*.safetensors"))
    whole = weights[0].read_bytes()
    for file in weights[:2]:
        file.write_bytes(b"cut")
    assert "version 3 stays" in shop.command("rollback shop", code=2).stderr
    weights[0].write_bytes(whole)
    assert json.loads(shop.command("rollback shop").stdout)["champion"] == 1
    assert shop.retrain()["outcome"] == "unchanged"


def test_a_moved_workspace_serves_retrains_and_keeps_its_registry(
    shop, tmp_path_factory, monkeypatch
):
    first, moved = shop.served(), tmp_path_factory.mktemp("elsewhere") / "a b"
    shutil.copytree(shop.workspace.folder, moved)
    shutil.rmtree(shop.workspace.folder / "data")
    monkeypatch.chdir(moved)
    assert shop.served(moved).equals(first)
    assert shop.retrain()["outcome"] == "unchanged"
    assert shop.in_mlflow().equals(first)


@pytest.mark.slow
def test_a_tracking_server_is_used_and_its_outage_loses_nothing(
    shop, port, monkeypatch, empty_store
):
    from unskew.ops.ui import run_ui_server

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("UNSKEW_UPLOAD_ROWS", "1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    shop.grow(1)
    during = shop.retrain()
    assert (during["champion"], during["in_mlflow"]) == (2, False)
    store = shutil.copy(empty_store, "served.db")
    with run_ui_server(f"sqlite:///{store}", port) as (address, _):
        assert shop.retrain()["in_mlflow"]
        assert shop.in_mlflow(address).equals(shop.served())
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", address)  # and runs stay in the workspace
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        shop.grow(0.8)
        assert shop.retrain("--force")["in_mlflow"]
        assert shop.in_mlflow(address).equals(shop.served())


@pytest.mark.slow
def test_the_cron_line_works_with_a_bare_environment_from_another_folder(shop):
    shop.grow(1)
    *times, line = shop.command("schedule shop --every week --at 4:05").stdout.split(" ", 5)
    assert times == ["5", "4", "*", "*", "1"]
    subprocess.run(["/bin/sh", "-c", line], cwd="/", env={"PATH": "/usr/bin:/bin"}, check=True)
    assert '"promoted"' in Path("retrain-shop.log").read_text()


def test_no_scheduler_takes_a_refusal_for_a_failure(untracked, command):
    untracked.define("shop", SHOP)
    units = command("schedule shop --for systemd").stdout.splitlines()
    assert {"OnCalendar=*-*-* 03:00:00", "SuccessExitStatus=3 4"} <= set(units)
    compile(dag := command("schedule shop --for airflow").stdout, "dag.py", "exec")
    assert "skip_on_exit_code=[3, 4]" in dag
    assert "Did you mean 'shop'" in command("schedule shpo", code=2).stderr


def test_new_ids_are_reported(shop):
    strangers = LOG[:600].assign(who="new " + LOG["who"][:600])
    pd.concat([pd.read_csv("log.csv", dtype=str), strangers]).to_csv("log.csv", index=False)
    assert shop.retrain("--force")["drift"]["unknown_ids"] == 1
