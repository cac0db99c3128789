"""The results page comes from tracked runs, and making it resumes."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.results import __main__ as command
from benchmarks.results import claims, page, runs
from generated import SMALL

ROOT = Path(__file__).parents[2]


def test_the_page_is_what_the_records_give():
    assert (ROOT / page.PAGE).read_text() == page.render(runs.Runs(ROOT)), "Run `make results`."


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        ([], "not tested"),
        (["gain", "gain", "no gain"], "replicates"),
        (["no gain", "no gain", "gain"], "does not replicate"),
        (["gain", "no gain"], "cannot tell"),
        (["gain", "cannot tell", "cannot tell"], "cannot tell"),
    ],
)
def test_a_claim_needs_most_of_its_comparisons(outcomes, status):
    assert claims.status(outcomes) == status


def test_a_tracked_run_is_recorded_until_its_settings_change(finished, workspace, monkeypatch):
    monkeypatch.setattr(runs, "EXPERIMENTS", ["demo"])
    assert not runs.Runs(workspace.folder).collect("demo")
    assert runs.Runs(finished.folder).collect("demo")
    shutil.copytree(finished.folder / "benchmarks", workspace.folder / "benchmarks")

    recorded = runs.Runs(workspace.folder)
    assert recorded.is_current("demo")
    metrics = json.loads((finished.folder / "data/08_reporting/demo/metrics.json").read_text())
    pooled, debiased = (metrics[name]["log_loss"]["value"] for name in ("pooled", "res-ips"))
    gain, low, high = recorded.records["demo"]["contrasts"]["res-ips"]["pooled"]["gain"]
    assert low < gain == pytest.approx(pooled - debiased, 1e-4)
    assert gain < high
    workspace.define("demo", SMALL | {"seeds": 3})
    assert not runs.Runs(workspace.folder).is_current("demo")


def test_only_what_is_missing_or_asked_for_runs_and_a_failure_stops_no_other(monkeypatch):
    class Tracked:
        def __init__(self):
            self.started, self.tracked = [], {"finished earlier"}

        def is_current(self, name):
            return name in ("recorded", "repeated")

        def collect(self, name):
            return name in self.tracked

        def start(self, name, alone):
            self.started.append(name)
            return "It broke." if name == "broken" else self.tracked.add(name)

    names = "broken", "recorded", "finished earlier", "missing", "repeated"
    monkeypatch.setattr(command, "NAMES", names)
    assert command.bring_up_to_date(tracked := Tracked(), ["repeated"]) == ["broken"]
    assert sorted(tracked.started) == ["broken", "missing", "repeated"]
