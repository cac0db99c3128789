"""`unskew.compare`, and the model that it leaves."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import polars as pl
import pytest

import unskew
from support.generated import TABLE, patients, ratings
from unskew.kinds.readers import LOGS
from unskew.logs.methods.rating.autorec import AutoRec

STARS = ratings().set_axis(["Who", "${what}", "Stars"], axis=1)
ROLES = {"user": "Who", "item": "${what}", "label": "Stars"}
SETTINGS = {"penalty": 3, "epochs": 3}
QUICK = {"methods": "offsets", "seeds": 1, "settings": SETTINGS}


@pytest.fixture(autouse=True)
def without_mlflow_or_plots(monkeypatch, tmp_path):
    """The reports' tests run both."""
    monkeypatch.setitem(sys.modules, "unskew.ops.tracking", Mock())
    monkeypatch.setattr("unskew.report.page.render", lambda *_: "<b>page</b>")
    monkeypatch.chdir(tmp_path)


def test_the_command_reads_once_and_leaves_a_model_for_the_next_command(command, monkeypatch):
    STARS.to_csv("my log.csv", index=False)
    monkeypatch.setattr(LOGS, "read", read := Mock(wraps=LOGS.read))
    roles = "--user Who --item ${what} --label Stars"
    options = "--methods offsets --set penalty=3 --set epochs=3 --seeds 1 --out 'r{x}'"
    printed = command(f"compare 'my log.csv' {roles} {options}").stdout
    assert read.call_count == 1

    program, *arguments = shlex.split(printed.splitlines()[-1].removeprefix("Next: "))
    assert program == "unskew"
    command(arguments)
    assert set(pd.read_csv("top.csv")["user"]) == set(STARS["Who"])
    on_all_rows = unskew.fit(STARS, **ROLES, method="offsets", settings=SETTINGS)
    assert unskew.load("r{x}/model").predict("my log.csv").equals(on_all_rows.predict(STARS))


@pytest.mark.parametrize("given", ["file", "frame"])
def test_kedro_repeats_a_comparison_in_its_workspace(untracked, given):
    STARS.to_csv("log.csv", index=False)
    found = unskew.compare("log.csv" if given == "file" else STARS, **ROLES, **QUICK, out="out")
    Path("out/metrics.json").unlink()
    untracked.folder /= "out/workspace"
    untracked.kedro("--pipelines comparison" * (given == "file"))
    again = json.loads(Path("out/metrics.json").read_text())["offsets"]["rmse"]
    assert found.table.loc["offsets", ["rmse", "rmse_low", "rmse_high"]].tolist() == [
        *again.values()
    ]
    assert unskew.load("out/model").predict(STARS).equals(found.model.predict(STARS))


def test_a_table_in_memory_gives_a_verdict_and_its_choice_and_leaves_nothing(capsys):
    visits, steps = patients(), []
    found = unskew.compare(
        pl.from_pandas(visits),
        **TABLE,
        methods=["mean", "zero-sn"],
        seeds=1,
        settings=SETTINGS,
        progress=lambda label, done, total: steps.append(label),
    )
    assert found.table.index.tolist() == ["mean", "zero-sn"]
    assert found.verdict.outcome in ("gain", "no gain", "cannot tell")
    assert any(step.startswith(f"{found.model.method} on all rows") for step in steps)
    assert found.model.predict(visits)["visit"].equals(visits["visit"])
    assert found.verdict.sentence in repr(found)
    view = found._repr_html_()
    assert f"{found.table.loc['mean', 'auc']:.4f}" in view
    assert "&lt;b&gt;page" in view
    assert "<th>drift</th>" in view
    assert not list(Path().iterdir())
    assert capsys.readouterr().out == ""


def test_a_method_that_fails_is_named_and_the_others_are_compared(command, monkeypatch):
    monkeypatch.setattr(AutoRec, "__init__", Mock(side_effect=KeyError))
    found = unskew.compare(STARS, **ROLES, **QUICK | {"methods": "autorec-item,offsets"})
    assert (found.table.index.tolist(), found.model.method) == (["offsets"], "offsets")
    assert "KeyError" in found.failed["autorec-item"]

    STARS.to_csv("log.csv", index=False)
    options = "--methods autorec-user,offsets --set hidden=1000000000 --set epochs=3 --seeds 1"
    ran = command(f"compare log.csv --user 1 --item 2 --label 3 {options} --out out", code=2)
    assert "autorec-user failed" in ran.stderr
    assert "Model: out/model is offsets" in ran.stdout


def test_a_model_that_the_user_put_in_the_folder_is_kept():
    unskew.fit(STARS, **ROLES, method="offsets", settings=SETTINGS).save("out/model")
    with pytest.raises(unskew.DataError, match="Choose another `out=`"):
        unskew.compare(STARS, **ROLES, **QUICK, out="out")
    assert [path.name for path in Path("out").iterdir()] == ["model"]


def test_a_log_can_be_tested_from_a_date():
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(STARS.index % 100, "D")
    log = STARS.assign(day=days)
    unskew.compare(log, **ROLES, **QUICK, time="day", test_from="2025-04-01", out="out")
    parts = json.loads(next(Path("out").glob("*/data/05*/*/seed-0/parts.json")).read_text())
    assert parts["rows"]["test"] == (days >= "2025-04-01").sum()


@pytest.mark.slow
def test_kedro_leaves_the_callers_logging_alone():
    program = (
        "import logging, sys; logging.basicConfig(); before = logging.root.handlers[:]\n"
        "from unskew.pipelines.standalone import import_runners; import_runners()\n"
        "assert logging.root.handlers == before and sys.excepthook is sys.__excepthook__"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
