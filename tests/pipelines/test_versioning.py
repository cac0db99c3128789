import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import yaml

import unskew
from support.generated import ROLES, TABLE, patients, ratings
from support.paths import ROOT
from unskew.core.split_config import SplitConfig
from unskew.files import write_text
from unskew.kinds.readers import read_given
from unskew.kinds.tasks import TASKS
from unskew.pipelines import dvc_stages
from unskew.pipelines.experiments import load_experiment

GIT = "git -c user.name=test -c user.email=test@localhost"
MINE = {
    "source": {"table": {"file": "visits.csv", **TABLE}},
    "task": "table",
    "split": {"validation": 0.2, "test": 0.2},
    "seeds": 1,
    "methods": ["boosting"],
    "settings": {"boosting": {"trees": 5, "penalty": 1}},
}


def test_dvc_yaml_is_what_the_pipelines_give():
    assert (ROOT / "dvc.yaml").read_text() == dvc_stages.render(
        ROOT, dvc_stages.enabled_experiments(ROOT)
    )


def test_every_experiment_can_be_a_stage_beside_the_others_and_the_users_own(untracked):
    file, own = untracked.folder / "dvc.yaml", {"export": {"cmd": "true"}}
    file.write_text(yaml.safe_dump({"stages": own}))
    folder = "conf/base/experiments"
    shutil.copytree(ROOT / folder, untracked.folder / folder, dirs_exist_ok=True)
    names = [path.stem for path in (ROOT / folder).glob("*.yml")]
    stages = yaml.safe_load(dvc_stages.render(untracked.folder, names))["stages"]
    outs = [str(out) for stage in stages.values() for out in stage.get("outs", ())]
    assert len(outs) == len(set(outs))
    assert stages.pop("export") == own["export"]
    assert {stage["meta"].get("experiment") for stage in stages.values()} == {None, *names}
    assert "data/01_raw/coat" in stages["ingest-coat-all"]["deps"]
    assert "data/06_models/nhanes-fatty_liver" in stages["sweep-nhanes"]["outs"]


def test_an_override_or_a_new_file_that_dvc_cannot_see_is_named(untracked):
    folder = untracked.folder

    def unseen():
        return dvc_stages.find_dvc_mismatch(folder, load_experiment(folder, "demo"))

    assert unseen() is None
    untracked.define("demo", MINE)
    assert "unskew stages" in unseen()
    (folder / "conf/local/parameters.yml").write_text("demo: {split: {test: 0.3}}")
    assert "changes the split of demo" in unseen()


def test_on_windows_the_commands_are_for_its_shell(untracked, monkeypatch):
    monkeypatch.setattr(dvc_stages, "sys", Mock(platform="win32", executable="C:/env/python.exe"))
    stage = yaml.safe_load(dvc_stages.render(untracked.folder, ["demo"]))["stages"]["ingest-demo"]
    assert stage["cmd"].split(" && ") == [
        'set "PATH=%PATH%;C:/env"',
        "kedro run --pipelines ingest --namespaces demo",
        f"rem unskew {unskew.__version__}",
    ]


def test_git_keeps_the_metrics_of_dvcs_experiments_and_no_other_data(untracked):
    folder = untracked.folder
    (folder / ".gitignore").write_text("/data/*")  # as release 0.1 wrote it
    untracked.define("mine", MINE)
    for _ in range(2):
        dvc_stages.write(folder, ["demo", "mine"])
    kept = [f"data/08_reporting/{name}/metrics.json" for name in ("demo", "mine")]
    others = "08_reporting/other/metrics.json", "08_reporting/mine/report.html", "03_primary/mine/a"
    for file in *kept, *(f"data/{file}" for file in others):
        write_text(folder / file, "{}")
    untracked.run("git init -q")
    assert untracked.run("git ls-files -o --exclude-standard data").stdout.split() == kept


@pytest.mark.parametrize("kind", ["log", "table"])
def test_a_row_keeps_its_side_as_the_data_grows(kind):
    rows, roles = (ratings(), ROLES) if kind == "log" else (patients(1000), TABLE)

    def sides(rows):
        data = read_given(rows, roles).data
        task = TASKS[data.task]
        split = task.split(data, SplitConfig(validation=0.1, test=0.2, stable=True), seed=3)
        return task.held_out(split).set_index("key")["part"]

    earlier, later = sides(rows.sample(frac=0.6, random_state=0)), sides(rows)
    # A table's shares are exact in each class, so the rows at a boundary may cross it.
    assert (earlier == later.reindex(earlier.index)).mean() >= {"log": 1, "table": 0.85}[kind]
    assert len(earlier) / len(later) == pytest.approx(0.6, abs=0.08)
    assert np.mean(later == "test") == pytest.approx(2 / 3, abs=0.08)


@pytest.mark.slow
def test_a_wheel_makes_a_workspace_whose_data_dvc_builds_pushes_and_pulls(
    workspace, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside")
    for name in "README.md", "LICENSE", "pyproject.toml":
        shutil.copy(ROOT / name, workspace.folder)
    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "src", workspace.folder / "src", ignore=ignored)
    workspace.run(f"pip wheel --no-deps --no-build-isolation --no-index -w {outside} .")
    # The environment borrows this one's libraries, but not its link to the checkout.
    venv.create(outside / "env", symlinks=True)
    (packages,) = outside.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [outside / "env/bin/python", "-m", "pip", "install", "--no-deps", "--no-index", "-I"]
    subprocess.run([*pip, *outside.glob("*.whl")], check=True, capture_output=True)
    for tool in "kedro", "dvc":
        script = Path(sys.executable).with_name(tool).read_text().partition("\n")[2]
        (outside / "env/bin" / tool).write_text(f"#!{outside}/env/bin/python\n{script}")
        (outside / "env/bin" / tool).chmod(0o755)
    shutil.rmtree(workspace.folder / "src")
    workspace.environment.pop("PYTHONPATH", None)
    workspace.environment["PATH"] = f"{outside}/env/bin:{workspace.environment['PATH']}"

    store, workspace.folder = workspace.folder / "mlflow.db", outside
    assert str(packages) in workspace.run("python -c print(__import__('unskew').__file__)").stdout
    workspace.run("unskew init shop")
    workspace.folder = shop = outside / "shop"
    shutil.copy(store, shop)
    patients().to_csv(shop / "visits.csv", index=False)
    workspace.define("mine", MINE)
    dvc_stages.write(shop, ["mine"])
    workspace.run("dvc repro")
    assert json.loads((shop / "data/08_reporting/mine/metrics.json").read_text())["boosting"]

    def stale():
        return list(json.loads(workspace.run("dvc status --json").stdout))

    assert stale() == []
    for line in f"dvc remote add -d store {outside}/remote", "dvc push", "git add -A":
        workspace.run(line)
    workspace.run(f"{GIT} commit -qm results")
    workspace.run(f"git clone -q . {outside}/clone")
    workspace.define("mine", MINE | {"settings": {"boosting": {"trees": 6, "penalty": 1}}})
    assert stale() == ["compare-mine"]
    pd.concat([patients(), patients(1, seed=1)]).to_csv(shop / "visits.csv", index=False)
    assert stale() == ["ingest-mine", "compare-mine"]

    workspace.folder = outside / "clone"
    assert "boosting.auc.value" in workspace.run("dvc metrics show").stdout
    metrics = workspace.folder / "data/08_reporting/mine/metrics.json"
    metrics.write_text(json.dumps({"boosting": {"auc": {"value": 2}}}))
    (changed,) = json.loads(workspace.run("dvc metrics diff --json").stdout).values()
    assert 1 < changed["boosting.auc.value"]["diff"] < 1.5
    workspace.run("dvc pull")
    parts = [path.relative_to(shop) for path in shop.glob("data/05_model_input/mine/*/*")]
    assert len(parts) == 7
    assert all((shop / p).read_bytes() == (outside / "clone" / p).read_bytes() for p in parts)
    assert unskew.load(outside / "clone/data/06_models/mine/boosting/seed-0").task == "table"


def test_init_overwrites_nothing(command):
    Path("pyproject.toml").write_text("mine")
    assert "is kept" in command("init .", code=2).stderr
    assert [path.name for path in Path().iterdir()] == ["pyproject.toml"]
