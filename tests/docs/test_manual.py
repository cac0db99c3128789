"""The manual's examples run, and it names everything that a user can choose."""

import json
import re
from pathlib import Path

import pytest
import yaml

import unskew
from manual import settings, tutorials
from support.generated import patients, stays
from support.paths import ROOT
from unskew.cli.main import main
from unskew.experiments.experiment import Experiment
from unskew.kinds.tasks import TASKS

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
NUMBER = re.compile(r"(?<![\w.])[+-]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?%?")
"""Digits that follow a letter, as in the id `f110`, are part of a word."""


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def agrees(shown, printed):
    """Whether the words and signs are the same, and the numbers close."""
    if NUMBER.sub(" # ", shown).split() != NUMBER.sub(" # ", printed).split():
        return False
    return all(map(is_close, NUMBER.findall(shown), NUMBER.findall(printed)))


def is_close(shown, printed):
    """Sums differ a little between machines: by 2%, or by a few units of the last digit shown."""
    slack = 0
    if shown.endswith("%"):
        slack = 2
    elif "." in shown:
        slack = 3 * 10 ** -len(shown.partition(".")[2])
    expected, value = (float(text.replace(",", "").rstrip("%")) for text in (shown, printed))
    return value == pytest.approx(expected, rel=0.02, abs=slack)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.0371", "0.0374", True),
        ("6,046", "6,050", True),
        ("30%", "31%", True),
        (" 0.1408", "     0.1408", True),
        ("auto beats pooled", "pooled beats auto", False),
        ("lower", "higher", False),
        ("0.0371", "0.0731", False),
        (" 0.1408", " -0.1408", False),
        ("version 1", "version 2", False),
        ("f110", "f111", False),
    ],
)
def test_the_check_of_a_tutorial_allows_only_small_changes_of_numbers(old, new, expected):
    shown = "auto beats pooled: 0.0371 lower on 6,046 rows, lift 0.1408. version 1 gives f110 30%."
    assert old in shown
    assert agrees(shown, shown.replace(old, new)) is expected


@pytest.mark.slow
@pytest.mark.parametrize("page", tutorials.PAGES, ids=lambda page: page.stem)
def test_a_tutorial_prints_what_it_shows(page, tmp_path):
    outputs = tutorials.run(page, tmp_path)
    for (command, shown), printed in zip(tutorials.steps(page), outputs, strict=True):
        assert agrees(shown, printed), f"{command} now prints\n{printed}\nRun `make tutorials`."
    assert all((tmp_path / html).is_file() for _, html, _ in tutorials.pictures(page))


def test_the_readmes_commands_are_the_first_tutorials():
    shown = tutorials.steps(ROOT / "README.md")
    assert shown
    assert set(shown) <= set(tutorials.steps(ROOT / "docs/tutorials/log.md"))


def test_the_examples_for_tables_run(command, monkeypatch):
    """The reports' own tests run `compare`, so here its roles are only checked."""
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)
    for name, table in zip(("visits", "events", "outcomes"), (patients(), *stays()), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    patients(100, seed=1).to_csv("random.csv", index=False)
    patients(100, seed=2).to_csv("other-site.csv", index=False)
    for line in "".join(blocks("docs/tables.md", "sh")).splitlines():
        command(re.sub("compare(.*) --out results", r"check\1", line.removeprefix("unskew ")))
    assert {"model", "audit.html", "validation.html", "filled.mask.csv"} <= {
        p.name for p in Path().iterdir()
    }
    for example in blocks("docs/audit.md", "python"):
        exec(example, {})


def results_of(notebook):
    names = {}
    for cell in json.loads((ROOT / "notebooks" / notebook).read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    return names["results"]


@pytest.mark.slow
def test_the_notebook_on_a_log_shows_what_it_says():
    plain, recalibrated, auto = results_of("debias_a_log.ipynb").values()
    assert recalibrated["log_loss"].high < plain["log_loss"].low
    assert auto["auc"].value > recalibrated["auc"].value


def test_the_clinical_notebook_shows_what_it_says():
    losses = results_of("audit_a_clinical_model.ipynb")
    assert losses["far", "SN"].high < losses["far", "zeros"].low


def test_the_example_experiment_is_valid():
    values = yaml.safe_load(blocks("docs/experiments.md", "yaml")[0])["mine"]
    assert len(Experiment.parse(values | {"name": "mine"}, "The example").candidates) == 4


def test_every_command_method_term_and_experiment_is_in_a_written_page():
    manual = "".join(page.read_text() for page in PAGES if page != settings.PAGE)
    methods = [method for task in TASKS.values() for method in task.methods]
    names = {
        *(f"unskew {name}" for name in main.commands),
        *(f"`{method.name.removesuffix('-sn')}`" for method in methods),
        *(
            f"`{term}`"
            for method in methods
            for term in getattr(method.settings, "default_weights", ())
        ),
        *(f"`{path.stem}`" for path in ROOT.glob("conf/base/experiments/*")),
    }
    assert not {name for name in names if name not in manual}


def test_the_page_of_settings_is_current_and_explains_each():
    page = settings.page()
    assert not re.findall(r"^\| `(\S+)` .*\|  \|$", page.partition("## Experiments")[0], re.M)
    assert settings.PAGE.read_text() == page, "Run `make docs`."


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: unskew\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.M)
    assert sorted(listed) == sorted(unskew.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)", page.read_text()):
        text = (page.parent / (target or page.name)).read_bytes().decode(errors="ignore")
        headings = (heading.lower() for heading in re.findall(r"^#+ (.*)", text, re.M))
        assert not anchor or anchor in {
            re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings
        }


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w./]+)`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert not [n for n in named if not ((ROOT / n).exists() or (ROOT / "src/unskew" / n).exists())]
