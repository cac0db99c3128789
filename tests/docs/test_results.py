"""The results pages come from recorded runs, by one rule, and say which of those are stale."""

import json
import re
import shutil

import pytest
import torch

from benchmarks.results import __main__ as command
from benchmarks.results import cells, fingerprints, grounds, page, plan, running
from benchmarks.results.claims import Claim, Effect
from benchmarks.results.records import Runs
from support.generated import SMALL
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


def test_a_figure_is_stale_once_its_method_or_its_settings_change(finished, workspace, monkeypatch):
    today = {}
    monkeypatch.setattr(
        fingerprints, "take", lambda names, _: {n: today.get(n, [1.0, 0.5]) for n in names}
    )
    made = Runs(finished.folder)
    made.add(running.collect(made, "demo"))
    shutil.copytree(finished.folder / "benchmarks", workspace.folder / "benchmarks")
    metrics = json.loads((finished.folder / "data/08_reporting/demo/metrics.json").read_text())
    pooled, debiased = (metrics[name]["log_loss"]["value"] for name in ("pooled", "res-ips"))
    gain, low, high = made.records["demo"]["contrasts"]["res-ips"]["pooled"]["gain"]
    assert low < gain == pytest.approx(pooled - debiased, 1e-4)
    assert gain < high

    def marked():
        Runs(workspace.folder).check()
        record = Runs(workspace.folder).records["demo"]
        return [method for method in metrics if "†" in cells.figure(record, method)]

    assert marked() == []
    today["debiasing:res-ips"] = [1.0, 0.501]
    assert marked() == ["res-ips"]
    assert not Runs(workspace.folder).is_current("demo")
    workspace.define("demo", SMALL | {"seeds": 3})
    assert marked() == list(metrics)


@pytest.mark.slow
def test_a_methods_fingerprint_follows_its_code(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    first = fingerprints.of("table:zero")
    assert fingerprints.same(first, fingerprints.of("table:zero"))
    linear = torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda *a: 1.01 * linear(*a))
    assert not fingerprints.same(first, fingerprints.of("table:zero"))


def test_timed_code_is_the_same_whatever_its_comments(tmp_path, monkeypatch):
    def fingerprint(source):
        (tmp_path / "kernel.py").write_text(source)
        return fingerprints.of("source:")

    monkeypatch.setattr(fingerprints, "PACKAGE", tmp_path)
    assert fingerprint("n = 1") == fingerprint('"""Why."""\nn = (1)  # why') != fingerprint("n = 2")


def test_the_code_that_a_benchmark_rests_on_exists():
    named = {ground for name in plan.NAMES for ground in grounds.of_benchmark(name)}
    paths = [name.removeprefix("source:") for name in named if name.startswith("source:")]
    assert [path for path in paths if not (fingerprints.PACKAGE / path).exists()] == []


def test_a_failed_run_stops_no_other_and_is_not_recorded(monkeypatch):
    class Recorded(list):
        add = list.append

    monkeypatch.setattr(running, "start", lambda _, name, alone: name if name == "broken" else None)
    monkeypatch.setattr(running, "collect", lambda _, name: name)
    assert command.repeat(recorded := Recorded(), ["broken", "audit", "budget"]) == ["broken"]
    assert recorded == ["audit", "budget"]
