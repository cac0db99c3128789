"""The results pages come from recorded runs, by one rule."""

import json
import re
from datetime import date, timedelta
from pathlib import Path

import pytest

from benchmarks.known import BENCHMARKS
from benchmarks.measure import COLUMNS
from benchmarks.results import __main__ as command
from benchmarks.results import page, plan, running
from benchmarks.results.claims import Claim, Effect
from benchmarks.results.records import Runs
from support.paths import ROOT

LARGE, SMALL_GAIN = Effect(0.02, 0.01, 0.03), Effect(0.004, 0.001, 0.007)
TINY, NONE, UNSURE = Effect(0.001, 0.0005, 0.002), Effect(0, -0.002, 0.002), Effect(0.02, -0.1, 0.1)


def test_the_pages_are_what_the_records_give():
    for path, text in page.render(Runs(ROOT)).items():
        assert (ROOT / path).read_text("utf-8") == text, "Run `make results AGAIN=--pages`."


def test_the_opening_screen_is_short_and_each_figure_is_on_a_page_that_it_links():
    opening = (ROOT / "docs/results.md").read_text("utf-8")
    assert len(re.findall(r"\S*\w\S*", opening)) <= 400
    for finding in opening.split("\n- ")[1:]:
        linked = re.findall(r"\((results/[\w-]+\.md)", finding)
        pages = " ".join((ROOT / "docs" / path).read_text("utf-8") for path in linked)
        assert figures(finding) <= figures(pages), finding


def figures(text):
    return {figure.lstrip("0") for figure in re.findall(r"\.?\d+(?:[.,]\d+)*", text)}


@pytest.mark.parametrize(
    ("effects", "status", "denied"),
    [
        ([], "not tested", "not tested"),
        ([LARGE, LARGE, NONE], "replicates", "does not replicate"),
        ([NONE, NONE, LARGE], "does not replicate", "replicates"),
        ([TINY], "does not replicate", "replicates"),
        ([SMALL_GAIN, LARGE, NONE], "right direction, but small", "cannot tell"),
        ([LARGE, NONE], "cannot tell", "cannot tell"),
        ([LARGE, UNSURE, UNSURE], "cannot tell", "cannot tell"),
    ],
)
def test_a_claim_needs_most_of_its_comparisons_at_a_size_that_matters(effects, status, denied):
    assert Claim("", "", effects).status == status
    assert Claim("", "", effects, denies=True).status == denied


def test_every_results_page_has_a_template():
    pages = {path.relative_to(ROOT) for path in ROOT.glob("docs/results/*.md")}
    assert pages <= page.render(Runs(ROOT)).keys()


def test_every_planned_run_can_be_repeated_and_every_record_says_when_it_was_made():
    runs = Runs(ROOT)
    assert [n for n in plan.NAMES if n not in BENCHMARKS and not runs.is_experiment(n)] == []
    assert [name for name in BENCHMARKS if name in plan.NAMES and runs.is_experiment(name)] == []
    for name, record in runs.records.items():
        assert re.fullmatch(r"[0-9a-f]{10}", record["commit"]), name
        assert date.fromisoformat(record["date"])


def test_a_repeated_benchmark_replaces_its_table():
    runs = Runs(ROOT)
    heading = {"name": "lists-gowalla", "commit": "abcdef0123", "date": "2030-01-02"}
    runs.records["lists-gowalla"] = heading | {"columns": COLUMNS, "rows": [["Fit", "9 s", ""]]}
    text = page.render(runs)[Path("docs/results/lists.md")]
    assert "| `lists-gowalla` | Fit | 9 s |" in text
    assert "Gowalla, published split" not in text


def test_a_run_is_recorded_with_its_figures_its_commit_and_its_date(finished):
    runs = Runs(finished.folder)
    runs.add(running.collect(runs, "demo"))
    record = Runs(finished.folder).records["demo"]

    metrics = json.loads((finished.folder / "data/08_reporting/demo/metrics.json").read_text())
    pooled, debiased = (metrics[name]["log_loss"]["value"] for name in ("pooled", "res-ips"))
    gain, low, high = record["contrasts"]["res-ips"]["pooled"]["gain"]
    assert low < gain == pytest.approx(pooled - debiased, 1e-4)
    assert gain < high

    assert record["commit"] == finished.run("git rev-parse HEAD").stdout[:10]
    day = date.fromisoformat(record["date"])
    assert abs(day - date.today()) <= timedelta(days=1)
    assert runs.due(["demo", "audit"], before=day) == ["audit"]
    assert runs.due(["demo"], before=day + timedelta(days=1)) == ["demo"]


def test_a_failed_run_stops_no_other_and_is_not_recorded(monkeypatch):
    class Recorded(list):
        add = list.append

    monkeypatch.setattr(running, "start", lambda _, name, alone: name if name == "broken" else None)
    monkeypatch.setattr(running, "collect", lambda _, name: name)
    assert command.repeat(recorded := Recorded(), ["broken", "audit", "budget"]) == ["broken"]
    assert recorded == ["audit", "budget"]
