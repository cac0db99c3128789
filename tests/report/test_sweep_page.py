import re

import pytest

from support.generated import SMALL, confounded
from unskew.core.diagnostics import Diagnostics
from unskew.core.model import record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.logs.data.splits import split
from unskew.progress import silent
from unskew.report.page import render_sweep

TRIAL = SMALL | {"name": "swept", "seeds": 1, "methods": ["naive", "pooled"]}
OWN = {"files": {"log": "week.csv", "user": "user", "item": "item"}}


@pytest.fixture(scope="module")
def by_metric():
    experiment = Experiment(**TRIAL)
    splits = {0: split(confounded(), experiment.split, 0)}
    profiles = {0: experiment.task_definition.profile(splits[0].training)}
    models = {record_of(m).label: m for m in experiment.train(splits, profiles, silent)}
    predictions = predict_held_out(experiment, splits, lambda label, _: models[label])
    return [
        compare(Experiment(**TRIAL, metric=metric), predictions, splits[0])
        for metric in ("auc", "log_loss")
    ]


def page(points, key, values, **changes):
    sweep = {"key": key, "values": values}
    return render_sweep(
        Experiment(**TRIAL | changes, sweep=sweep), points, [Diagnostics()] * len(points)
    )


def test_a_sweep_over_names_plots_each_alone_and_joins_none_by_a_line(by_metric):
    assert re.findall(r'alt="(.*?)"', page(by_metric, "metric", ["auc", "log_loss"])) == [
        "auc: AUC (higher is better)",
        "log_loss: Log loss (lower is better)",
    ]


@pytest.mark.parametrize(
    ("source", "key", "values", "credited"),
    [
        (OWN, "metric", ["auc", "log_loss"], ["The file week.csv"]),
        (OWN, "source.files.log", ["a.csv", "b.csv"], ["The file a.csv", "The file b.csv"]),
        ({"published": "coat"}, "source.published", ["ml-100k", "coat"], ["Harper", "Schnabel"]),
    ],
)
def test_a_sweep_credits_the_data_that_its_values_use(by_metric, source, key, values, credited):
    text = page(by_metric, key, values, source=source)
    assert re.findall(r"The file \w+\.csv|Harper|Schnabel", text) == credited
