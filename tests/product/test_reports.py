"""From a user's own files to a report, for each task, and that report in a real browser."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import unskew
from generated import patients, stays
from unskew.cli.main import main

MARKUP = "<img src=x onerror=alert(1)>"
QUICK = "--seeds 1 --set epochs=5 --set penalty=1"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium to open reports in")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def shown(browser, report):
    """The page's text, once it has proved self-contained, and fit for a phone and for print."""
    context = browser.new_context(viewport={"width": 360, "height": 700}, offline=True)
    page, requests, complaints = context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda complaint: complaints.append(complaint))
    page.goto(report.as_uri())
    assert (requests, complaints) == ([report.as_uri()], [])
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 700, "height": 1000})  # an A4 sheet within its margins
    page.emulate_media(media="print")
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(t => t.scrollWidth <= 700)"
    )
    return page.inner_text("body")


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


def test_a_table_gets_its_metrics_subgroups_audit_and_exports(clinic):
    folder, results = clinic
    assert list(results["metrics"]["zero-sn"]) == ["auc", "auprc", "log_loss", "brier"]
    evidence = json.loads((folder / "evidence.json").read_text())
    assert {group["column"] for group in evidence["subgroups"]} == {"", "smoker", "ward"}
    assert list(evidence["audits"]) == ["zero", "zero-sn", "knn"]
    exported = pd.read_csv(folder / "metrics.csv").set_index(["method", "metric"])
    assert exported.loc["zero", "auc"].to_dict() == pytest.approx(results["metrics"]["zero"]["auc"])
    assert (folder / "metrics.tex").read_text().count(r"\\") == 4


def test_no_ones_row_reaches_the_report_or_the_tracking_store(clinic):
    import mlflow

    folder, _ = clinic
    logged = sorted(folder.glob("workspace/mlruns/*/models/*/artifacts"))
    models = [unskew.load(path / "data/model") for path in logged]
    assert {model.method for model in models} == {"zero", "zero-sn"}
    for path in folder / "report.html", folder / "evidence.json", folder / "workspace/mlflow.db":
        assert b"case-0" not in path.read_bytes()
    rows = pd.read_csv(folder / "visits.csv")[:20]
    assert mlflow.pyfunc.load_model(str(logged[0])).predict(rows).equals(models[0].predict(rows))


def test_a_tables_report_shows_users_text_as_text(browser, clinic):
    text = shown(browser, clinic[0] / "report.html")
    assert f"ward: {MARKUP}" in text
    assert "900 rows were read. 3 with no label were left out." in text


def test_a_logs_report_works_in_a_browser(browser, finished):
    assert "Calibration" in shown(browser, finished.folder / "data/08_reporting/demo/report.html")


def test_events_are_compared_and_their_report_works_in_a_browser(browser, tmp_path):
    for name, table in zip(("events", "outcomes"), stays(), strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    roles = "--id stay --time hour --variable name --value value --label died"
    files = f"{tmp_path}/events.csv --outcomes {tmp_path}/outcomes.csv"
    results = compared(tmp_path, f"{files} {roles} --methods boosting,lstm-sn {QUICK}")
    assert results["metrics"]["boosting"]["auc"]["low"] > 0.6
    assert results["verdict"]["sentence"] in shown(browser, Path(tmp_path, "report.html"))
