"""An experiment's `analysis`: a pooled regression, through the pipelines."""

import pytest

import unskew
from support.generated import patients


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
