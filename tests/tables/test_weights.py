"""A row with a weight of k counts as k rows would."""

import numpy as np
import pytest

import unskew
from support.generated import population
from unskew.kinds.readers import read_given
from unskew.kinds.tasks import TASKS
from unskew.stats.bootstrap import no_resampling
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.metrics import metrics_for, to_scored

ROLES = {"label": "y", "id": "id", "weight": "w"}
QUICK = {"penalty": 1, "epochs": 15, "trees": 150}


@pytest.mark.parametrize("kind", ["binary", "number", "classes"])
def test_every_metric_equals_that_of_repeated_rows(kind):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 6, 200)
    rows = population(200, kind=kind).assign(w=counts)
    weighted = read_given(rows, ROLES).data
    repeats = np.arange(200).repeat(counts)
    repeated = read_given(rows.iloc[repeats], ROLES | {"weight": None}).data
    scores = rng.integers(1, 10, 200) / 10  # with ties
    if kind == "classes":
        scores = rng.dirichlet(np.ones(3), 200)

    pair = to_scored(weighted, scores), to_scored(repeated, scores[repeats])
    for metric in metrics_for(weighted):
        ours, expected = (metric.measure(scored, no_resampling(200)).value for scored in pair)
        assert ours == pytest.approx(expected), metric.name
    ours, expected = (calibration_slope(scored, kind != "number").value for scored in pair)
    assert ours == pytest.approx(expected)


def test_evaluate_takes_weights():
    rows = population(100, kind="number").assign(w=np.arange(100) % 4, score=150.0)
    expected = np.sqrt(np.average((rows["y"] - 150) ** 2, weights=rows["w"]))
    assert unskew.evaluate(rows, label="y", weight="w")["rmse"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        ("logistic", "binary"),
        ("boosting", "number"),
        ("zero-sn", "binary"),
        ("mean", "number"),
        ("mean-indicator", "classes"),
        pytest.param("auto", "binary", marks=pytest.mark.slow),
    ],
)
def test_weights_undo_a_known_selection_and_predict_needs_none(method, kind):
    rows = population(2500, kind=kind).drop(columns="own")
    if kind == "classes":
        is_high = rows["y"] == "top"
    else:
        is_high = rows["y"] > rows["y"].mean()
    chances = np.where(is_high, 0.9, 0.2)
    table = rows.assign(w=1 / chances)[np.random.default_rng(1).random(2500) < chances]
    fields = TASKS["table"].method(method).settings.model_fields
    settings = {key: value for key, value in QUICK.items() if key in fields}
    predicted = unskew.fit(table, **ROLES, method=method, settings=settings).predict(rows)

    if kind == "classes":
        scores, labels = predicted["score_top"], is_high
    else:
        scores, labels = predicted["score"], rows["y"]
    assert abs(scores.mean() - labels.mean()) < 0.1 * labels.std()


def test_weights_are_no_variable_and_change_the_digest_by_their_ratios_only():
    rows = population(60).assign(w=np.arange(60) % 3 + 1.0)
    data, doubled, other = (
        read_given(rows.assign(w=weights), ROLES).data
        for weights in (rows["w"], 2 * rows["w"], rows["w"] + 1)
    )
    assert "w" not in [variable.name for variable in data.layout.variables]
    assert data.digest == doubled.digest != other.digest


@pytest.mark.parametrize(
    ("first", "message"), [(-1, "0 or more"), ("many", "finite number"), (1e6, "rest on a few")]
)
def test_a_bad_weight_is_refused(first, message):
    with pytest.raises(unskew.DataError, match=message):
        unskew.check(population(60).assign(w=[first, *[1] * 59]), **ROLES)
