"""An experiment's `analysis`: a pooled regression, through the pipelines."""

import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import patients
from unskew.io import stored
from unskew.kinds.source import DataSource
from unskew.kinds.stored import load_data
from unskew.results.analysis import Analysis
from unskew.tables.diagnostics.analysis import run_analysis
from unskew.tables.diagnostics.missingness import describe_panel_missingness


@pytest.mark.slow
def test_an_experiment_pools_a_regression_of_all_rows_and_tracks_its_terms(workspace):
    table = patients(300)[["visit", "age", "lactate", "died"]]
    table.to_csv(workspace.folder / "visits.csv", index=False)
    analysis = {"formula": "died ~ age + lactate", "draws": 3, "iterations": 2, "shift": "age=5"}
    source = {"table": {"file": "visits.csv", "id": "visit", "label": "died"}}
    experiment = {"source": source, "task": "table", "seeds": [0], "methods": ["logistic"]}
    split = {"validation": 0.2, "test": 0.2}
    workspace.define("study", experiment | {"split": split, "analysis": analysis})
    workspace.kedro("--pipelines study", tracked=True)
    tracked = {k: v for run in workspace.runs("study") for k, v in run.data.metrics.items()}
    direct = unskew.estimate(table, id="visit", **analysis).terms["age"]
    assert tracked["term/age"] == pytest.approx(direct.value, abs=direct.standard_error)
    assert tracked["term_low/age"] < tracked["term/age"] < tracked["term_high/age"]
    assert 0 < tracked["missing_information/age"] < 1


@pytest.mark.parametrize(("formula", "term"), [("y ~ level", "level"), ("level ~ y", "y")])
def test_an_experiment_draws_censored_cells_as_estimate_does(formula, term, tmp_path):
    rng = np.random.default_rng(0)
    level = rng.normal(12, 4, 1500)
    cells = np.select([level < 10, level > 16], ["<10", ">16"], level.round(2).astype(str))
    table = pd.DataFrame({"level": cells, "y": level + rng.normal(0, 4, len(level))})
    source = DataSource(table={"file": "table.csv", "label": "y"})
    stored.write(tmp_path / "rows", source.read_own({"file": table}))
    panel = load_data(tmp_path / "rows")

    assert describe_panel_missingness(panel) is None
    found = run_analysis(panel, Analysis(formula=formula, draws=10)).terms[term]
    direct = unskew.estimate(table, formula=formula, draws=10).terms[term]
    assert found.value == pytest.approx(direct.value, abs=direct.standard_error)
    assert found.value == pytest.approx({"level": 1, "y": 0.5}[term], abs=3 * found.standard_error)
