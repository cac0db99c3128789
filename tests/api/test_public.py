"""The Python API: its examples, its signatures and its errors."""

import doctest
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

import unskew
from support.generated import patients
from support.paths import ROOT
from unskew.cli.main import main
from unskew.roles import Roles

ASSUMED = (ROOT / "docs/api.md").read_text().split("```")[1].removeprefix("python")
PUBLIC = {name: getattr(unskew, name) for name in unskew.__all__}
FUNCTIONS = [name for name, found in PUBLIC.items() if inspect.isfunction(found)]
EXAMPLES = [
    example
    for name, found in PUBLIC.items()
    for example in doctest.DocTestFinder().find(found, name)
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(ASSUMED, example.globs)
    assert not doctest.DocTestRunner().run(example).failed


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_explains_each_argument_and_has_an_example(name):
    text = inspect.getdoc(PUBLIC[name])
    arguments = inspect.signature(PUBLIC[name]).parameters.keys() - Roles.__annotations__.keys()
    assert not {argument for argument in arguments if f"\n    {argument}: " not in text}
    assert "\nReturns:\n" in text
    assert ">>> " in text


@pytest.mark.parametrize("name", ["check", "compare", "fit"])
def test_a_function_shows_every_role_that_its_command_has(name):
    flags = {option.name for option in main.commands[name].params}
    assert flags & Roles.__annotations__.keys() <= inspect.signature(PUBLIC[name]).parameters.keys()
    assert {"user", "label", "item_features"} <= flags


def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_command(command):
    patients().to_csv("visits.csv", index=False)
    with pytest.raises(unskew.ConfigError, match="`user_features=` is for") as raised:
        unskew.fit("visits.csv", label="died", user_features="visits.csv")
    assert "--" not in str(raised.value)
    line = "fit visits.csv --label died --user-features visits.csv --out model"
    assert "--user-features is for" in command(line, code=2).stderr


def test_a_users_own_dashes_stay_in_an_error():
    with pytest.raises(unskew.UnskewError, match="'a --b'"):
        unskew.fit(patients(), label="a --b")


def test_check_says_the_same_in_python_as_the_command(command):
    patients().to_csv("visits.csv", index=False)
    account = unskew.check("visits.csv", id="visit", label="died")
    assert command("check visits.csv --id visit --label died").stdout.strip() == str(account)
    assert account.summary["rows"]["read"] == 400


def test_python_m_offers_every_command():
    line = [sys.executable, "-m", "unskew", "--help"]
    shown = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert all(f"\n  {name} " in shown for name in main.commands)


@pytest.mark.parametrize("name", ["shop", "impressions", "site", "visits", "cells"])
def test_an_example_is_written_once_and_never_over_a_users_files(command, name):
    files = json.loads(command(f"example {name} --json").stdout)["files"]
    assert {Path(file).stem for file in files} == unskew.example(name).keys()
    Path(name, files[0]).write_text("mine")
    assert "exists already" in command(f"example {name}", code=2).stderr
    assert Path(name, files[0]).read_text() == "mine"


def test_a_wrong_example_names_the_right_one(command):
    assert "shop" in command("example shops", code=2).stderr.replace("shops", "")
