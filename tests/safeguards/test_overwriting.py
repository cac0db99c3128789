"""No command or function changes an input, or a file of the user's that they did not name."""

import errno
import os
import random
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import unskew
from support.generated import ROLES, SMALL, TABLE, patients, ratings
from unskew.experiments.experiment import Experiment
from unskew.files import check_writable, staged_together, write_text
from unskew.io import writing
from unskew.pipelines import standalone

LOG = "--user user --item item --label label"
QUICK = "--set penalty=3 --set epochs=3"
COMPARE = f"compare log.csv {LOG} --methods offsets --seeds 1 {QUICK}"
IMPUTE = "impute visits.csv --id visit --method mean"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    ratings().to_csv(folder / "log.csv", index=False)
    patients(80).to_csv(folder / "visits.csv", index=False)
    settings = {"penalty": 3, "epochs": 3}
    unskew.fit(ratings(), **ROLES, method="offsets", settings=settings).save(folder / "model")
    return folder


@pytest.fixture(autouse=True)
def files(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "unskew.ops.tracking", Mock())
    monkeypatch.setattr("unskew.report.page.render", lambda *_: "page")


def snapshot(folder="."):
    paths = Path(folder).rglob("*")
    return {path: path.read_bytes() if path.is_file() else None for path in paths}


def another_name(path, rng, fresh):
    """The same file or folder, as a user might reach it."""
    alias = Path(f"alias{next(fresh)}{path.suffix}")
    way = rng.choice(["as is", "absolute", "dots", "link", "linked folder", "hard link"])
    if way == "absolute":
        return path.absolute()
    if way == "dots":
        return Path("..", Path.cwd().name, path)
    if way == "link":
        alias.symlink_to(path)
        return alias
    if way == "linked folder":
        alias.symlink_to(path.parent)
        return alias / path.name
    if way == "hard link" and path.is_file():
        alias.hardlink_to(path)
        return alias
    return path


@pytest.mark.parametrize("seed", range(5))
def test_a_write_is_refused_just_when_it_would_change_what_an_input_reads(seed):
    rng = random.Random(seed)
    fresh = count()
    folders = [Path(name) for name in ("a", "a/b", "a/b/c", "ab", "d")]
    existing = [folder / name for folder in folders for name in ("x.csv", "y.parquet")]
    for file in existing:
        write_text(file, str(file))
    new = [folder / "new.csv" for folder in folders]

    def read(source):
        found = Path().glob(str(source)) if "*" in source.name else [source, *source.rglob("*")]
        return {path: path.read_text() for path in found if path.is_file()}

    outcomes = []
    for _ in range(150):
        folder = rng.choice(folders)
        source = rng.choice([rng.choice(existing), folder, folder / "*.csv", folder / "**/*.csv"])
        target = rng.choice(existing + new)
        try:
            spelt = source if "*" in source.name else another_name(source, rng, fresh)
            check_writable(
                another_name(target, rng, fresh) if target in existing else target, [spelt]
            )
            refused = False
        except unskew.DataError:
            refused = True
        before = read(source)
        target.write_text(f"written {next(fresh)}")
        assert refused == (read(source) != before), (source, target)
        if target in new:
            target.unlink()
        outcomes.append(refused)
    assert 15 < sum(outcomes) < 135


@pytest.mark.parametrize(
    "line",
    [
        "predict model log.csv --out log.csv",
        "predict model log.csv --history other.csv --out other.csv",
        "predict model log.csv --out model/scores.csv",
        "predict model parts --out parts/scores.csv",
        "predict model parts --out other.csv",
        "predict model 'parts/*.csv' --out parts/scores.csv",
        "recommend model --users log.csv --out log.csv",
        "recommend model --exclude log.csv --out ./log.csv",
        "similar model --items log.csv --out log.csv",
        "export model --out model",
        "impute t.mask.csv --id visit --out t.csv",
        "impute visits.csv --id visit --out visits.csv",
        "impute parts --draws 2 --out a.csv --report parts/draws.html",
        "impute parts --counts --out parts/filled.h5ad",
        "estimate parts --formula label~1 --report parts/terms.html",
        "estimate visits.csv --formula died~age --out visits.csv",
        "value log.csv --model model --item item --out model/value.html",
        "audit model parts --out parts/audit.html",
        f"fit parts {LOG} --out parts/model",
        f"fit parts {LOG} --out new --checkpoint parts",
        f"fit log.csv {LOG} --out new --trials 2 --journal log.csv",
        f"fit log.csv {LOG} --out new --trials 2 --journal new/journal",
        f"fit log.csv {LOG} --out new --checkpoint new/sweeps",
        f"compare parts {LOG} --out parts/results",
        f"compare metrics.csv {LOG} --out .",
    ],
)
def test_a_command_whose_output_meets_an_input_is_refused(command, line):
    for name in "other.csv", "metrics.csv":
        shutil.copy("log.csv", name)
    shutil.copy("visits.csv", "t.mask.csv")
    Path("parts").mkdir()
    Path("parts/0.csv").symlink_to("../other.csv")
    before = snapshot()
    assert "would change" in command(line, code=2).stderr
    assert snapshot() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: unskew.fit("parts", **ROLES, checkpoint="parts"),
        lambda: unskew.fit(ratings(), **ROLES, random="parts", trials=2, journal="parts/j"),
        lambda: unskew.compare(ratings(), **ROLES, item_features="parts", out="parts"),
        lambda: unskew.impute("parts", draws=2, report="parts/a.html"),
        lambda: unskew.impute("parts/a.h5ad", counts=True, out="parts/a.h5ad"),
        lambda: unskew.estimate("parts", formula="label ~ 1", report="parts/a.html"),
        lambda: unskew.value(ratings(), policy="parts", item="item", out="parts/a.html"),
    ],
)
def test_so_is_a_function(call):
    Path("parts").mkdir()
    shutil.copy("log.csv", "parts")
    before = snapshot()
    with pytest.raises(unskew.DataError, match="would change"):
        call()
    assert snapshot() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("export model --out .", "users.parquet"),
        ("export model --out .", "items.parquet"),
        (f"{IMPUTE} --out t.csv", "t.mask.csv"),
        (f"{IMPUTE} --out t.parquet", "t.mask.parquet"),
        (f"{IMPUTE} --out t.jsonl", "t.mask.jsonl"),
        (f"{COMPARE} --out .", "metrics.csv"),
    ],
)
@pytest.mark.parametrize("cells", [["a", "b"], [True, False]])
def test_a_users_file_under_a_name_that_unskew_chose_is_kept(command, line, name, cells):
    writing.write_table(pd.DataFrame({"user": cells}), Path(name), guard=False)
    before = snapshot()
    assert "is kept" in command(line, code=2).stderr
    assert snapshot() == before


@pytest.mark.parametrize(
    "line",
    [
        "predict model log.csv --out log.scores.csv",
        "export model --out .",
        *(f"{IMPUTE} --out t.{ending}" for ending in ("csv", "tsv", "parquet", "jsonl")),
        "impute visits.csv --id visit --draws 2 --out t.csv",
        f"fit 'log*' {LOG} --method offsets {QUICK} --out log_model",
        f"fit log.csv {LOG} --settings-from model --out model",
        f"{COMPARE} --out .",
    ],
)
def test_a_command_runs_again_over_its_own_output(command, line):
    if line.startswith("compare"):
        shutil.rmtree("model")
    for _ in range(2):
        command(line)
    assert not list(Path().rglob(".staging-*"))


def test_impute_replaces_its_mask_after_the_table_has_moved_or_changed(command):
    command(f"{IMPUTE} --out t.csv")
    Path("t.csv").rename("final.csv")
    command(f"{IMPUTE} --out t.csv")
    patients(80).drop(columns="ward").to_csv("visits.csv", index=False)
    command(f"{IMPUTE} --out t.csv")
    assert "ward" not in pd.read_csv("t.mask.csv")


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("line", "whole"),
    [
        ("impute visits.csv --id visit --draws 2 --out t.csv --report t.html", 1),
        ("estimate visits.csv --id visit --formula died~age --out t.csv --report t.html", 0),
    ],
)
def test_a_full_disk_leaves_all_of_the_old_files(command, monkeypatch, line, whole):
    for page in "render_draws", "render_regression":
        monkeypatch.setattr(f"unskew.report.inference_pages.{page}", Mock(side_effect="ab"))
    command(line)
    patients(60, seed=1).to_csv("visits.csv", index=False)
    before = snapshot()
    writers = [writing._write_text] * whole + [full_disk]
    monkeypatch.setattr(writing, "_write_text", lambda *given: writers.pop(0)(*given))
    assert "Cannot write t.csv: No space" in command(line, code=2).stderr
    assert snapshot() == before


@pytest.mark.parametrize("step", range(5))
@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_files_are_swapped_together_and_never_mixed(monkeypatch, step, fault):
    targets = [Path("set", name) for name in "abc"]
    for target in targets[:2]:
        write_text(target, "old")
    before = snapshot()
    steps = count()
    replace = Path.replace

    def faulty(path, destination):
        assert len({target.read_text() for target in targets if target.exists()}) < 2
        if next(steps) == step:
            raise fault
        return replace(path, destination)

    def write():
        with staged_together(targets) as drafts:
            for draft in drafts:
                draft.write_text("new")

    monkeypatch.setattr(Path, "replace", faulty)
    with pytest.raises((unskew.DataError, KeyboardInterrupt)):
        write()
    assert snapshot() == before


def test_a_write_clears_the_draft_of_a_killed_process_and_not_of_a_live_one():
    program = (
        "import os, pathlib, unskew.files as files\n"
        "with files.staged(pathlib.Path('t.csv')): os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", program])
    (killed,) = Path().glob(".staging-*")
    with staged_together([Path("t.csv")]) as (draft,):
        write_text(Path("t.csv"), "first")
        draft.write_text("second")
    assert not killed.exists()
    assert Path("t.csv").read_text() == "second"


@pytest.mark.parametrize("whole", [0, 1, 4])
def test_compare_runs_again_after_a_full_disk_and_clears_what_a_kill_left(command, whole):
    writers = [write_text] * whole + [Mock(side_effect=unskew.DataError("No space."))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standalone, "write_text", lambda *given: writers.pop(0)(*given))
        command(f"{COMPARE} --out out", code=2)
    for draft in (
        "workspace/.staging-pyproject.toml.x",
        ".staging-model.x",
        ".staging-metrics.csv.x",
    ):
        write_text(Path("out", draft, "half"), "")
    Path("out/workspace/.lock").touch()
    command(f"{COMPARE} --out out")
    assert not list(Path().rglob(".staging-*"))


def test_a_comparison_that_fails_keeps_its_reports_unless_an_older_model_is_there(command):
    def failing(line):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Experiment, "fit_all", Mock(side_effect=unskew.TrainingError("No.")))
            command(line, code=2)

    def results():
        return {
            path: text for path, text in snapshot("out").items() if "workspace" not in path.parts
        }

    failing(f"{COMPARE} --out out")
    assert Path("out/report.html").exists()
    command(f"{COMPARE} --out out")
    before = results()
    ratings(seed=1).to_csv("log.csv", index=False)
    failing(f"{COMPARE} --out out")
    assert results() == before


@pytest.mark.parametrize(
    ("source", "users_file", "message"),
    [
        ("data/03_primary/demo/visits.csv", None, "would change"),
        ("data/08_reporting/demo/metrics.csv", None, "would change"),
        ("visits.csv", "data/03_primary/demo/cleaned.parquet", "is kept"),
        ("visits.csv", "data/06_models/demo/mean/notes.txt", "is kept"),
        (None, "data/01_raw/demo/log.csv", "is kept"),
    ],
)
def test_a_run_keeps_a_users_file_among_its_outputs(untracked, source, users_file, message):
    if source:
        table = {"source": {"table": {"file": source, **TABLE}}, "task": "table"}
        untracked.define("demo", table | {"split": SMALL["split"], "methods": ["mean"]})
    text = Path("visits.csv").read_text()
    write_text(Path(users_file or source), text)
    assert message in untracked.kedro("", code=2).stderr
    assert Path(users_file or source).read_text() == text


def test_a_simulation_replaces_its_own_earlier_files(untracked):
    untracked.kedro("--pipelines ingest")
    untracked.kedro("--pipelines ingest --params demo.source.simulated.users=90")
    assert pd.read_csv("data/01_raw/demo/log.csv")["user"].nunique() == 90
