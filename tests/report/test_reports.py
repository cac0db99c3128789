"""Every kind of report: what it answers, whether its commands work, and how a browser shows it."""

import base64
import html
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import unskew
from support.generated import (
    EVENTS,
    PENALTIES,
    ROLES,
    TABLE,
    confounded,
    frames,
    patients,
    ratings,
    stays,
)
from unskew.cli.main import main
from unskew.core.diagnostics import Run
from unskew.core.model import record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.kinds.tasks import TASKS
from unskew.ops.store import Store
from unskew.ops.ui import page_of_runs
from unskew.progress import silent
from unskew.report import glossary
from unskew.report.answer import answer
from unskew.report.experiment_commands import command_on_files, command_on_model, next_steps
from unskew.report.page import render, render_audit, render_sweep
from unskew.report.plots import Plots
from unskew.report.templates import number, share
from unskew.report.text import summary
from unskew.stats.estimate import Estimate

MARKUP = "<img src=x onerror=alert(1)>"
QUICK = "--seeds 1 --set epochs=5 --set penalty=1"
PHONE, DESKTOP, PAPER = 360, 1280, 700
QUIET = "background-networking", "component-update", "sync", "quic", "gpu"
QUESTIONS = ["What is wrong with my data?", "Which model?", "How sure?", "What do I type next?"]

LOG = {"log": "log.csv", **ROLES}
STARS = {"log": "my stars.csv", **ROLES}
IMPRESSIONS = {"users": 100, "items": 15, "requests": 600, "random_requests": 200, "slots": 3}
FEW = {"epochs": 5, "penalty": 1}
KINDS = {
    "random sample": ({"files": LOG | {"random": "random.csv"}}, "debiasing", "naive pooled ips"),
    "no random sample": ({"files": STARS, "positive": ">=4"}, "debiasing", "naive ips"),
    "positives": ({"files": {"log": "log.csv", "user": 1, "item": 2}}, "debiasing", "popular ease"),
    "impressions": ({"simulated_impressions": IMPRESSIONS}, "debiasing", "popular naive"),
    "rating": ({"files": STARS}, "rating", "offsets autorec-user autorec-user-sn"),
    "table": ({"table": {"file": "visits.csv", **TABLE}}, "table", "zero zero-sn"),
    "classes": ({"table": {"file": "visits.csv", "id": "visit", "label": "ward"}}, "table", "mean"),
    "series": (
        {"table": {"file": "events.csv", "outcomes": "outcomes.csv", **EVENTS}},
        "series",
        "lstm lstm-sn",
    ),
    "counts": ({"counts": {"file": "cells.csv"}}, "counts", "gene-mean autoimpute autoimpute-sn"),
}
CHANGES = {
    "random sample": {"seeds": 2, "settings": {"all": FEW | PENALTIES}},
    "no random sample": {"settings": {"all": FEW | PENALTIES}},
    "impressions": {"settings": {"all": FEW | PENALTIES}},
    "positives": {"settings": {"all": {"penalty": 100}}},
    "rating": {"settings": {"all": FEW | {"hidden": 8}}},
    "counts": {
        "split": {"by": "thinning", "validation": 0.3333, "test": 0.3333},
        "settings": {"all": {"hidden": 4, "steps": 5, "penalty": 10}},
    },
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    cells = pd.DataFrame(rng.poisson(rng.lognormal(0, 0.5, (60, 1)), (60, 30))).add_prefix("gene")
    tables = *frames(confounded(confounding=2)), ratings(), patients(), *stays(700)
    names = "log", "random", "my stars", "visits", "events", "outcomes"
    for name, table in zip(names, tables, strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    cells.rename(index="cell{}".format).to_csv(folder / "cells.csv")
    return folder


@pytest.fixture(scope="module")
def judged(folder):
    """Gives what `render` takes, for one of KINDS, with the chosen model saved in `folder`."""
    done = {}

    def run(kind):
        source, task, methods = KINDS[kind]
        values = {"split": {"validation": 0.15, "test": 0.4}, "seeds": 1, "settings": {"all": FEW}}
        values |= CHANGES.get(kind, {})
        experiment = Experiment(name="trial", source=source, task=task, methods=methods, **values)
        task, data = (
            experiment.task_definition,
            experiment.source.read("trial", folder, folder, silent),
        )
        splits = {
            seed: task.split(data, experiment.split_config, seed) for seed in experiment.seeds
        }
        profiles = {seed: task.profile(split.training) for seed, split in splits.items()}
        trained = experiment.train(splits, profiles, silent)
        models = {(record_of(model).label, record_of(model).seed): model for model in trained}
        predictions = predict_held_out(experiment, splits, lambda *key: models[key])
        comparison = compare(experiment, predictions, splits[0])
        first = {label: models[label, 0] for label in experiment.methods}
        diagnostics = task.diagnose(Run(experiment, splits[0], first, predictions, comparison))
        first[comparison.chosen].save(folder / kind)
        records = {label: record_of(model) for label, model in first.items()}
        return experiment, comparison, diagnostics, splits[0], records, kind

    return lambda kind: done.get(kind) or done.setdefault(kind, run(kind))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium to open reports in")
    with sync_playwright() as driver:
        flags = [f"--disable-{service}" for service in QUIET]
        launched = driver.chromium.launch(executable_path=chromium, args=flags)
        yield launched.new_context(offline=True).new_page()


FAULTS = """() => {
  const all = selector => [...document.querySelectorAll(selector)], faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page overflows");
  for (const table of all(".scroll")) {
    table.scrollLeft = table.scrollWidth;
    const name = table.querySelector("tr:last-child th"), box = name.getBoundingClientRect();
    if (box.left < 0 || box.width > innerWidth / 2) faults.push(`row ${name.innerText} is hidden`);
  }
  for (const heading of all("h2"))
    if (!heading.nextElementSibling?.matches(":not(h2, .muted)")) faults.push(heading.innerText);
  for (const part of all("dd, ul, li, p"))
    if (!part.innerText.trim()) faults.push(`an empty ${part.tagName}`);
  return faults;
}"""


def shown(page, report):
    """The page's text, once it has proved self-contained and fit for both screens and print."""
    requests, complaints = [], []
    listeners = dict.fromkeys(("console", "pageerror", "dialog"), lambda c: complaints.append(c))
    listeners["request"] = lambda request: requests.append(request.url)
    for event, listener in listeners.items():
        page.on(event, listener)
    page.emulate_media(media="screen")
    page.goto(report.as_uri())
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (requests, complaints) == ([report.as_uri()], [])
    for width in PHONE, DESKTOP:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FAULTS) == []
        images = page.evaluate("[...document.images].map(i => [i.src, i.width, i.naturalWidth])")
        assert all(natural and smallest_text(source, on) >= 10 for source, on, natural in images)
    assert page.evaluate("document.querySelector('dl, table, img, h2').className").startswith("ans")
    text = page.inner_text("body")
    page.set_viewport_size({"width": PAPER, "height": 1000})
    page.emulate_media(media="print")
    assert (
        max(
            page.evaluate("[0, ...[...document.querySelectorAll('table')].map(t => t.scrollWidth)]")
        )
        <= PAPER
    )
    return text


def svg(source):
    return base64.b64decode(source.partition(",")[2]).decode()


def smallest_text(source, width):
    """In pixels, for a plot that is shown at this width."""
    sizes = re.findall(r"font(?:-size)?:[^;\"]*?([\d.]+)px", svg(source))
    return min(map(float, sizes)) * width / float(re.search(r'viewBox="0 0 (\S+)', svg(source))[1])


def written(file, page):
    file.write_text(page, "utf-8")
    return file


def commands(page):
    found = re.findall("<pre>(.*?)</pre>", page)
    return [shlex.split(html.unescape(re.sub("<.*?>", "", line))) for line in found]


def typed(words):
    assert words[0] == "unskew"
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_opens_with_four_answers_and_its_commands_work(
    browser, judged, folder, monkeypatch, kind
):
    experiment, comparison, *_ = results = judged(kind)
    page = render(*results)
    text = shown(browser, written(folder / f"{kind}.html", page))
    first = "Does imputing help?" if kind == "counts" else QUESTIONS[0]
    assert browser.locator("dt").all_inner_texts() == [first, *QUESTIONS[1:]]
    opening = browser.inner_text("dl")
    assert comparison.verdict.sentence in opening
    assert f"{comparison.chosen} is saved in {kind}," in opening
    found = answer(experiment, comparison, results[2], kind)
    terminal = summary(experiment, comparison, results[2], found).replace("`", "")
    *said, _ = terminal.partition("\n\n")[0].splitlines()
    assert len(said) > 1
    assert [line for line in said if line not in opening] == []
    assert all(f"{m}: {glossary.method_line(m)}" in text for m in experiment.methods)
    monkeypatch.chdir(folder)
    for words in (words for words in commands(page) if words[1] != "compare"):
        typed(words + ["--set", "epochs=2", "--set", "penalty=1"] * (words[1] == "fit"))


def test_the_first_answer_says_whether_the_log_misleads(judged):
    log, random = (rows["label"].mean() for rows in frames(confounded(confounding=2)))
    page = render(*judged("random sample"))
    assert f"misleads.</b> Of its rows {log:.1%} are positive, against {random:.1%}" in page
    assert "misleads cannot be told" in render(*judged("no random sample"))


def test_a_page_is_named_for_its_data_and_lists_its_sections(browser, judged, folder):
    shown(browser, written(folder / "contents.html", render(*judged("no random sample"))))
    assert "my stars.csv" in browser.title()
    links = browser.locator("nav a").all()
    targets = [browser.locator(link.get_attribute("href")).inner_text() for link in links]
    assert targets == browser.locator("h2").all_inner_texts()


def test_the_verdicts_gain_has_one_interval(judged):
    comparison = judged("random sample")[1]
    verdict = comparison.verdict
    (gain,) = (gain for gain in comparison.gains if gain.method == verdict.method)
    assert (gain.gain, gain.order) == (verdict.gain, verdict.order)


def test_a_recalibrated_method_is_not_passed_off_as_uncorrected(judged):
    assert re.search(r"naive</span>: [^<]*rescaled to match", render(*judged("random sample")))
    assert "rescaled to match" not in render(*judged("no random sample"))


def test_a_best_figure_that_was_not_chosen_is_explained(judged):
    experiment, comparison, diagnostics, *_ = judged("random sample")
    losses = {label: row["log_loss"].value for label, row in comparison.metrics.items()}
    best, *_, worst = sorted(losses, key=losses.get)
    for chosen in best, worst:
        found = answer(experiment, replace(comparison, chosen=chosen), diagnostics)
        assert (f"{best} has the best" in found.confidence[-1]) == (chosen == worst)


@pytest.mark.parametrize("gains", [(0.1, 0.2), (-0.3, -0.1), (-0.01, 0.5)])
def test_worse_and_better_stand_on_either_side_of_zero(gains):
    gain = Estimate(np.mean(gains), *gains, how="", n=100)
    image = svg(Plots().intervals({"a": gain}, "Gain", zero=True, directions=True))
    worse, zero, better = (
        float(re.search(rf'x="([\d.]+)"[^>]*>{text}<', image)[1])
        for text in ("← worse", r"0(?:\.0+)?", "better →")
    )
    assert zero - worse == pytest.approx(better - zero)
    assert worse < better


def test_a_method_has_one_colour_in_every_plot(judged):
    experiment, *_ = results = judged("table")
    colours = {label: Plots(experiment.methods).colour(label) for label in experiment.methods}
    images = [svg(source) for source in re.findall('src="(.*?)"', render(*results))]
    assert len(set(colours.values())) == len(colours) < len(images)
    for label, colour in colours.items():
        assert all(f">{label}<" in image for image in images if colour in image)
        assert sum(colour in image for image in images) > 3


@pytest.mark.parametrize("model", [None, "out/model"])
@pytest.mark.parametrize("outcome", ["cannot tell", "no gain"])
def test_the_model_that_is_advised_is_the_one_saved_whatever_the_audit_finds(
    judged, model, outcome
):
    experiment, comparison, diagnostics, split, records, _ = judged("table")
    comparison = replace(
        comparison, verdict=replace(comparison.verdict, outcome=outcome), chosen="zero"
    )
    audit = diagnostics.audits["zero"]
    audits = {
        "zero": replace(audit, outcome="sparsity bias"),
        "zero-sn": replace(audit, outcome="no sparsity bias"),
    }
    diagnostics = replace(diagnostics, audits=audits)
    found = answer(experiment, comparison, diagnostics, model)
    assert found.folder == (model or "data/06_models/trial/zero/seed-0")
    assert [shlex.split(line)[1:3] for line in found.commands] == [["predict", found.folder]]

    page = render(experiment, comparison, diagnostics, split, records, model)
    for text in page, summary(experiment, comparison, diagnostics, found):
        assert re.findall(r"\b[Uu]se (zero[\w-]*)", text) == ["zero"]
    assert "Sparsity Normalization removes the bias" in page
    swept = Experiment(**experiment.model_dump() | {"sweep": {"key": "seeds", "values": [1, 2]}})
    assert "/zero/seed-0" in render_sweep(swept, [comparison] * 2, [diagnostics] * 2)


def test_an_audit_that_cannot_tell_is_not_reported_as_a_pass(judged):
    experiment, comparison, diagnostics, *rest = judged("table")
    audits = {m: replace(audit, outcome="cannot tell") for m, audit in diagnostics.audits.items()}
    page = render(experiment, comparison, replace(diagnostics, audits=audits), *rest)
    assert "<td>Cannot tell</td>" in page
    assert not re.search("[Pp]asses", page)


def test_a_sweep_and_an_audit_work_in_a_browser(browser, judged, folder):
    experiment, comparison, diagnostics, *_ = judged("random sample")
    sweep = {"key": "split.test", "values": [0.3, 0.4]}
    swept = Experiment(**experiment.model_dump() | {"sweep": sweep})
    text = shown(
        browser,
        written(folder / "sweep.html", render_sweep(swept, [comparison] * 2, [diagnostics] * 2)),
    )
    assert browser.locator("dt").all_inner_texts() == QUESTIONS
    assert "at 0.3 and 0.4, the log misleads" in text
    assert f"At 0.3 and 0.4, use {comparison.chosen}" in text
    audit = judged("table")[2].audits["zero"]
    assert audit.sentence in shown(
        browser, written(folder / "audit.html", render_audit("zero", audit))
    )


def test_the_pages_of_an_estimate_and_an_imputation_work_in_a_browser(browser, folder):
    given = {"data": patients(), "id": "visit", "draws": 3}
    tipping = {"tipping": "lactate", "term": "lactate", "iterations": 2}
    unskew.estimate(
        formula="died ~ age + lactate", report=folder / "terms.html", **tipping, **given
    )
    assert "lactate" in shown(browser, folder / "terms.html")
    unskew.impute(report=folder / "draws.html", **given)
    assert "sodium" in shown(browser, folder / "draws.html")


def test_the_page_of_a_policys_value_works_in_a_browser(browser, folder):
    log = frames(confounded())[1].assign(chance=1 / 80)
    policy = pd.DataFrame({"item": log["item"].unique()[:20], "probability": 0.05})
    found = unskew.value(
        log, **ROLES, propensity="chance", policy=policy, out=folder / "value.html"
    )
    assert found.sentence in shown(browser, folder / "value.html")


@pytest.mark.slow
def test_the_hint_about_subgroups_is_a_command_that_shows_them(judged, folder, monkeypatch):
    (hint,) = (words for words in commands(render(*judged("series"))) if "--subgroups" in words)
    monkeypatch.chdir(folder)
    typed(hint + QUICK.split())
    column, out = (hint[hint.index(flag) + 1] for flag in ("--subgroups", "--out"))
    assert f"<th>{column}: " in Path(out, "report.html").read_text("utf-8")


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_method_and_metric_has_its_line(judged, task):
    unknown = glossary.method_line("no such method")
    assert [m.name for m in task.methods if glossary.method_line(m.name) == unknown] == []
    assert [
        name for name in task.metrics(judged("table")[0]) if not glossary.metric_line(name)
    ] == []


def test_figures_keep_their_digits_at_any_scale():
    assert [number(x) for x in (0, 0.81234, 12.3456, 68_432.1, 3.2e-5)] == [
        *("0.0000", "0.8123", "12.346", "68,432", "0.000032")
    ]
    assert [share(x) for x in (0, 2e-5, 0.256, 0.9996, 1)] == [
        "0%",
        "0.002%",
        "25.6%",
        "99.96%",
        "100%",
    ]


def compared(folder, line):
    result = CliRunner().invoke(main, f"compare {line} --out {folder} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    table = patients(900).replace({"ward": {"general": MARKUP}}).rename(columns={"age": MARKUP})
    table = table.assign(visit="case-" + table["visit"], patient=table.index // 2)
    table.loc[:2, "died"] = None
    table.to_csv(folder / "visits.csv", index=False)
    roles = "--id visit --group patient --label died --methods zero,zero-sn,knn"
    return folder, compared(folder, f"{folder}/visits.csv {roles} {QUICK}")


@pytest.mark.slow
def test_a_table_gets_its_metrics_subgroups_audit_and_exports(clinic):
    folder, results = clinic
    assert list(results["metrics"]["zero-sn"]) == ["auc", "auprc", "log_loss", "brier"]
    evidence = json.loads((folder / "evidence.json").read_text())
    assert {group["column"] for group in evidence["subgroups"]} == {"smoker", "ward"}
    assert list(evidence["audits"]) == ["zero", "zero-sn", "knn"]
    exported = pd.read_csv(folder / "metrics.csv").set_index(["method", "metric"])
    assert exported.loc["zero", "auc"].to_dict() == pytest.approx(results["metrics"]["zero"]["auc"])
    assert (folder / "metrics.tex").read_text().count(r"\\") == 4


@pytest.mark.slow
def test_no_ones_row_reaches_the_report_or_the_tracking_database(clinic):
    import mlflow

    folder, _ = clinic
    logged = sorted(folder.glob("workspace/mlruns/*/models/*/artifacts"))
    models = [unskew.load(path / "data/model") for path in logged]
    # knn holds rows, and is logged only because this store is the user's own folder.
    assert {model.method for model in models} == {"zero", "zero-sn", "knn"}
    for path in folder / "report.html", folder / "evidence.json", folder / "workspace/mlflow.db":
        assert b"case-0" not in path.read_bytes()
    rows = pd.read_csv(folder / "visits.csv")[:20]
    assert mlflow.pyfunc.load_model(str(logged[0])).predict(rows).equals(models[0].predict(rows))


@pytest.mark.slow
def test_a_tables_report_shows_users_text_as_text(browser, clinic):
    text = shown(browser, clinic[0] / "report.html")
    assert f"ward: {MARKUP}" in text
    assert "900 rows were read. 3 with no label were left out." in text


@pytest.mark.slow
def test_the_ui_opens_on_the_runs_of_the_latest_experiment(clinic):
    client = Store(clinic[0] / "workspace").connect()
    latest = client.get_experiment_by_name("comparison").experiment_id
    client.create_experiment("newer, with no runs")
    assert page_of_runs(client).startswith(f"/#/experiments/{latest}/runs")


def test_a_report_names_an_address_without_its_password():
    address = "https://ann:s3cret@files.example/{}.csv"
    files = {"log": address.format("log"), "random": address.format("random")}
    source = {"files": files | {"user": "u", "item": "i", "label": "y"}}
    values = {"name": "shop", "source": source, "task": "debiasing", "methods": ["naive"]}
    experiment = Experiment.parse(values | {"split": {"validation": 0.1, "test": 0.2}}, "The test")
    shown = [
        experiment.source.credit,
        *next_steps(experiment, "model"),
        command_on_model(experiment, "audit", "model"),
        command_on_files(experiment, "fit"),
    ]
    assert "files.example/random.csv" in shown[-1]
    assert not [text for text in shown if "s3cret" in text]
