"""The command lines that pages show."""

import shlex
from pathlib import Path

import pytest

import unskew
from support.generated import patients
from unskew.cli.main import main
from unskew.report.commands import command_line
from unskew.report.inference_pages import render_regression
from unskew.report.value_page import render_valuation

ADDRESS = "https://ann:s3cret@files.example/rows.csv"


def test_keywords_become_flags():
    line = command_line("fit", "my log.csv", random_flag="r", counts=True, classes=False, id=None)
    assert line == "unskew fit 'my log.csv' --random-flag r --counts"


@pytest.mark.parametrize("name", ["log.csv", "../log.csv", "-log.csv", "link/../log.csv"])
def test_every_path_starts_at_the_working_directory(tmp_path, monkeypatch, name):
    (tmp_path / "here").mkdir()
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "here/link").symlink_to(tmp_path / "far/away")
    monkeypatch.chdir(tmp_path / "here")
    given = Path(name).absolute()
    elsewhere = tmp_path / "far/random.csv"

    words = shlex.split(command_line("fit", str(given), random=elsewhere, label="/", out="model"))
    assert words[3:] == ["--random", "../far/random.csv", "--label", "/", "--out", "model"]
    assert not words[2].startswith(("/", "-"))
    assert Path(words[2]).resolve() == given.resolve()


@pytest.mark.parametrize(
    ("name", "value", "parsed"),
    [
        ("drop", ["a", "b"], "a,b"),
        ("tipping", ("a", "b"), ("a", "b")),
        ("skip", "smokes=0 if ever=0", ("smokes=0 if ever=0",)),
        ("shift", {"weight": 5}, ("weight=5",)),
        ("missing", {"age": [-1, 99]}, ("age=-1", "age=99")),
    ],
)
def test_the_command_parses_what_a_page_shows(name, value, parsed):
    line = command_line("estimate", "rows.csv", formula="y ~ x", **{name: value})
    context = main.commands["estimate"].make_context("estimate", shlex.split(line)[2:])
    assert context.params[name] == parsed


def test_a_regressions_page_names_an_address_without_its_password():
    keywords = {"formula": "died ~ 1", "id": "visit"}
    regression = unskew.estimate(patients(), draws=2, iterations=1, **keywords)
    page = render_regression(regression, ADDRESS, keywords)
    assert "files.example/rows.csv" in page
    assert "s3cret" not in page


def test_a_valuations_page_names_an_address_without_its_password():
    shown = unskew.example("impressions")["week1"][:2000]
    policy = shown[["item"]][:1].assign(probability=1)
    roles = {"item": "item", "label": "click", "propensity": "propensity"}
    valuation = unskew.value(shown, policy=policy, **roles)
    page = render_valuation(valuation, ADDRESS, {"policy": ADDRESS, **roles})
    assert "files.example/rows.csv" in page
    assert "s3cret" not in page
