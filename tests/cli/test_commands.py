import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from filelock import FileLock

import unskew
from support.generated import confounded, frames, ratings
from unskew.io.writing import write_table
from unskew.training import hardware

COLUMNS = "--user shopper --item coat --label stars"
FIT = f"fit log.csv {COLUMNS} --out model"
NAMES = {"user": "shopper", "item": "coat", "label": "stars"}


@pytest.fixture(autouse=True)
def log(command):
    frame = ratings().rename(columns=NAMES)
    frame.to_csv("log.csv", index=False)
    return frame


def test_fit_predict_and_evaluate_agree_with_python(command, log):
    command(f"{FIT} --method offsets")
    command("predict model log.csv --out scores.csv")
    scores = pd.read_csv("scores.csv", dtype=str)
    assert list(scores) == ["shopper", "coat", "score", "fallback"]
    assert scores["coat"].tolist() == log["coat"].tolist()
    assert set(scores["fallback"]) == {"false"}
    in_python = unskew.fit(log, **NAMES, method="offsets").predict(log)["score"]
    assert scores["score"].astype(float).tolist() == in_python.tolist()

    scores.assign(stars=log["stars"]).to_csv("scored.csv", index=False)
    rmse = json.loads(command(f"evaluate scored.csv {COLUMNS} --json").stdout)["rmse"]
    assert rmse["value"] == pytest.approx(((in_python - log["stars"]) ** 2).mean() ** 0.5)
    assert rmse["low"] < rmse["value"] < rmse["high"]


def test_a_random_sample_pulls_the_scores_toward_the_truth(command):
    for name, frame in zip(("log", "random"), frames(confounded()), strict=True):
        frame.to_csv(f"{name}.csv", index=False, header=False)

    def bias(method):
        roles = "--user 1 --item 2 --label 3 --random random.csv"
        command(f"fit log.csv {roles} --method {method} --set calibrate=false --out model")
        command("predict model random.csv --out scores.parquet")
        return (
            pd.read_parquet("scores.parquet")["score"] - confounded().random.extras["truth"]
        ).mean()

    assert abs(bias("res-dr")) < 0.6 * bias("naive")


def test_recommend_keeps_ids_and_flags_a_new_user(command):
    command(f"{FIT} --positive '>=4' --method naive --set rank=4")
    Path("users.csv").write_text("shopper\nu1\nstranger\n")
    command("recommend model --users users.csv -k 2 --out top.csv")
    top = pd.read_csv("top.csv", dtype=str)
    assert list(top) == ["user", "rank", "item", "score", "fallback"]
    assert top["fallback"].tolist() == ["false", "false", "true", "true"]
    assert top["item"].str.fullmatch(r"\d{3}").all()


def test_recommend_takes_candidates_and_reports_its_reach(command):
    command(f"{FIT} --method offsets")
    Path("items.txt").write_text("001\n002\nlost\n")
    result = command("recommend model --items items.txt --out top.jsonl --json")
    assert set(pd.read_json("top.jsonl", lines=True, dtype=False)["item"]) == {"001", "002"}
    assert json.loads(result.stdout)["coverage"] == 2 / 50
    assert "left out: 1" in result.stderr


def test_predict_answers_a_blank_id_and_guards_formulas(command):
    command(f"{FIT} --method offsets")
    Path("rows.csv").write_text("shopper,coat\n=1+1,001\n-5,@x\nu1,\n")

    def ids(option=""):
        stderr = command(f"predict model rows.csv --out scores.csv {option}").stderr
        scores = pd.read_csv("scores.csv", dtype=str, keep_default_na=False)
        assert set(scores["fallback"]) == {"true"}
        return [*scores["shopper"], *scores["coat"]], "--no-guard" in stderr

    assert ids() == (["'=1+1", "-5", "u1", "001", "'@x", ""], True)
    assert ids("--no-guard") == (["=1+1", "-5", "u1", "001", "@x", ""], False)


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_formulas_are_guarded_in_headers_and_in_any_kind_of_text(kind, tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "plain", None], "dose": [-1, 2, 3]})
    write_table(table.astype({"=name": kind}), tmp_path / "out.csv", guard=True)
    assert (tmp_path / "out.csv").read_text() == "'=name,dose\n'=1+1,-1\nplain,2\n,3\n"


@pytest.mark.parametrize("header", [True, False])
def test_check_proposes_roles_and_accounts_for_every_row(command, log, header):
    messy = pd.concat([log, log[:3], log[:2].assign(stars="?")])
    messy.to_csv("log.csv", index=False, header=header, sep=";")
    facts = json.loads(command("check log.csv --json").stdout)
    assert list(facts["proposed_roles"].values()) == (list(log) if header else ["1", "2", "3"])
    kept = {"log": len(log)}
    assert facts["rows"] == {
        "read": len(messy),
        "dropped": {"no label": 2},
        "merged": 3,
        "kept": kept,
    }
    assert "separated by semicolons" in command("check log.csv").stdout


def test_compare_reports_from_an_empty_folder_and_can_be_repeated(command, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    line = f"compare log.csv {COLUMNS} --positive '>=4' --seeds 1 --set rank=4 --out results"
    line += " --goal liked"
    printed = json.loads(command(f"{line} --json").stdout)
    assert list(printed["metrics"]) == ["naive", "ips", "dr", "auto"]
    assert printed["verdict"] == json.loads(Path("results/verdict.json").read_text())
    assert "share their bias" in Path("results/report.html").read_text()

    with FileLock("results/workspace/.lock"):
        assert "Another process is running a comparison" in command(line, code=4).stderr
    Path("results/workspace/pyproject.toml").write_text("mine")
    assert "is not from `unskew compare`" in command(line, code=2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("log.csv", "lost.csv"), "lost.csv does not exist"),
        (FIT.replace("stars", "star"), "Did you mean 'stars'?"),
        (FIT.replace("model", "log.csv"), "is not an unskew model"),
        (FIT.replace("model", "log.csv/model"), "not a writable folder"),
        (f"{FIT} --method ofsets", "Did you mean 'offsets'?"),
        (f"{FIT} --method res-dr", "--positive"),
        (f"{FIT} --method res-dr --positive '>=4'", "--random FILE"),
        (f"{FIT} --trials 0", "at least one trial"),
        (f"{FIT} --user-features log.csv", "twice"),
        (f"compare log.csv {COLUMNS} --methods offsets,ofsets --out o", "Did you mean 'offsets'?"),
        (f"compare log.csv {COLUMNS} --positive '>=4' --methods pooled --out o", "--random FILE"),
        (f"compare log.csv {COLUMNS} --set rnak=2 --out o", "no method has the setting 'rnak'"),
        ("check log.csv --user shopper", "item is required"),
        (f"{FIT} --method ips --positive '>=4' --set weights.isp=1", "Did you mean 'ips'?"),
        (f"{FIT} --positive '>=6'", "No logged label is positive"),
        (f"{FIT} --method offsets --set epoch=3", "Did you mean 'epochs'?"),
        (f"{FIT} --set epoch=3", "name a method"),
        (f"{FIT} --set hidden=8", "cf-uica. Choose one with --method."),
        (f"{FIT} --method offsets --set epochs=0", "epochs is '0'"),
        (f"{FIT} --set epochs", "like --set rank=16"),
        (f"{FIT} --seed -1", "whole number"),
        (f"{FIT} --device cuda", "finds no GPU"),
        (f"{FIT} --method offsets --set learning_rate=1e30", "No model was saved"),
        ("predict . log.csv --out scores.csv", "not an unskew model"),
        ("predict . log.csv --out scores.doc", "Cannot tell the format"),
        (f"evaluate log.csv {COLUMNS}", "no column 'score'"),
        ("fetch cost", "Did you mean 'coat'?"),
        ("ui", "no runs"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, monkeypatch, line, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    result = command(line, code=2)
    assert message in result.stderr
    assert result.stderr.count("Error:") == 1
    assert not result.stdout
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_a_job_too_large_for_memory_is_refused_with_the_remedy(command, monkeypatch):
    monkeypatch.setattr(hardware, "free_bytes", lambda _: 2e9)
    refusal = command(f"{FIT} --method autorec-item --set hidden=10000000", code=2).stderr
    assert "GB on the" in refusal
    assert "2.0 GB are free. Lower hidden" in refusal


def imported_by(*arguments):
    run = "from unskew.cli.main import main; main(standalone_mode=False)"
    code = f"import sys; {run}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True)
    return set(done.stdout.decode().splitlines()[-1].split())


def test_start_up_imports_only_what_the_command_needs(command):
    assert not imported_by("--help") & {"torch", "mlflow", "kedro", "pandas", "numpy"}
    command(f"{FIT} --method offsets")
    predicting = imported_by("predict", "model", "log.csv", "--out", "scores.csv")
    assert predicting & {"pandas", "torch", "mlflow", "kedro", "numba"} == {"pandas"}


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ("--method popular", "top-N"),
        ("--label stars --positive >=4 --method popular", "top-N"),
        ("--label stars --method offsets", "rating"),
        ("--label stars --positive >=4 --goal liked --method naive", "debiasing"),
    ],
)
def test_fit_says_what_kind_of_model_it_saved(command, options, kind):
    said = command(f"fit log.csv --user shopper --item coat {options} --out model").stdout
    assert said.startswith(f"Saved a {kind} model")


def test_check_gives_the_type_of_each_feature_column(command, log):
    users = pd.DataFrame({"shopper": log["shopper"].unique()})
    users.assign(age=20 + users.index % 7).to_csv("users.csv", index=False)
    items = pd.DataFrame({"coat": log["coat"].unique()})
    items = items.assign(
        colour=[("red", "blue")[n % 2] for n in items.index],
        uses=[("rain|wind", "snow|wind", "rain")[n % 3] for n in items.index],
        title=[f"{('Warm', 'Light')[n % 2]} coat number{n}" for n in items.index],
        vector=[f"[{n / 7}, {n % 3 / 2}]" for n in items.index],
        shelf=items.index % 4,
    )
    items.to_csv("items.csv", index=False)
    line = f"check log.csv {COLUMNS} --user-features users.csv --item-features items.csv"
    line += " --drop shelf"

    facts = json.loads(command(f"{line} --json").stdout)
    assert facts["user_features"] == {"age": "a number"}
    assert facts["item_features"] == {
        "colour": "2 categories (blue, red)",
        "uses": "several tags in a cell",
        "title": "free text",
        "vector": "a vector of 2 numbers",
    }
    assert "Item feature: title, free text" in command(line).stdout
