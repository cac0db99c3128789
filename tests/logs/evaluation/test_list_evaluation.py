"""Splits by time, the catalogue metrics, and comparisons and gates that rest on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

import unskew
from support.shops import IDS, visits
from unskew.core.diagnostics import Run
from unskew.core.model import record_of
from unskew.core.split_config import SplitConfig
from unskew.experiments.experiment import Experiment
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.io.download import fetch
from unskew.kinds.readers import published, read_given
from unskew.logs.data import splits
from unskew.logs.data.prepare import prepare
from unskew.logs.data.profile import LogProfile
from unskew.progress import silent
from unskew.report.page import render

USUAL = {"name": "shop", "source": {"simulated": {}}, "task": "debiasing", "seeds": 1}
BY_TIME = {"by": "time", "validation": 0.1, "test": 0.2}


def read(log=None, **roles):
    return read_given(visits() if log is None else log, IDS | {"time": "time"} | roles).data


def positives(rows):
    return rows[rows.targets == 1].to_frame()[list(IDS)].astype(str)


def run(methods, split, tamper=lambda parts: parts):
    experiment = Experiment.parse(USUAL | {"methods": methods, "split": split}, "Experiment")
    parts = {0: tamper(splits.split(read(), experiment.split, 0))}
    trained = experiment.train(parts, {0: LogProfile.of(parts[0].training.log)}, silent)
    models = {record_of(model).label: model for model in trained}
    predictions = predict_held_out(experiment, parts, lambda label, seed: models[label])
    comparison = compare(experiment, predictions, parts[0])
    return Run(experiment, parts[0], models, predictions, comparison)


def test_last_holds_out_the_last_rows_and_ties_keep_the_files_order():
    rows = [
        ("a", "z", 2),
        ("a", "y", 2),
        ("a", "x", 1),
        ("a", "x", 3),
        ("b", "x", 1),
        ("b", "y", 2),
        ("c", "x", 9),
    ]
    parts = splits.split(
        read(pd.DataFrame(rows, columns=[*IDS, "time"])), SplitConfig(by="last"), 0
    )
    assert positives(parts.test).sum(axis=1).tolist() == ["by", "ax"]
    assert positives(parts.training.validation).sum(axis=1).tolist() == ["ay"]
    assert len(parts.training.log) == 4


@pytest.mark.parametrize("unit", ["dates", "s", "ms"])
def test_a_date_divides_dates_and_unix_times_alike(unit):
    dates = pd.Timestamp("2024-03-01") + pd.to_timedelta(visits()["time"], "D")
    times = dates if unit == "dates" else (dates - pd.Timestamp(0)) // pd.Timedelta(1, unit)
    data = read(visits().assign(time=times))
    parts = splits.split(data, SplitConfig(**BY_TIME, test_from="2024-04-10"), 0)
    assert len(positives(parts.test)) == np.sum(dates >= "2024-04-10")
    with pytest.raises(unskew.ConfigError, match="2024-03-01 to 2024-04-25"):
        splits.split(data, SplitConfig(**BY_TIME, test_from="2025-01-01"), 0)


def test_the_metrics_of_lists_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.random((40, 30))
    liked = rng.random((40, 30)) < np.linspace(0.05, 0.6, 40)[:, None]
    liked[:, 0] = True
    grid = pd.DataFrame(dict(zip(IDS, np.indices(scores.shape).reshape(2, -1), strict=True)))
    test = grid[liked.ravel()]
    lists = grid.assign(score=scores.ravel())
    found = unskew.evaluate(pd.concat([test, test[:9]]), **IDS, lists=lists)
    for k in (10, 20):
        hits = np.take_along_axis(liked, np.argsort(-scores)[:, :k], 1)
        assert found[f"catalogue_ndcg_{k}"].value == pytest.approx(ndcg_score(liked, scores, k=k))
        assert found[f"catalogue_recall_{k}"].value == pytest.approx(
            np.mean(hits.sum(1) / liked.sum(1))
        )


def test_figures_by_popularity_are_as_worked_out_by_hand(caplog):
    log = pd.DataFrame(
        {"user": range(20), "item": ["hit"] * 9 + ["mid"] * 4 + ["so"] * 4 + ["x", "y", "z"]}
    )
    test = pd.DataFrame({"user": list("aabc"), "item": ["hit", "x", "mid", "hit"]})
    lists = pd.DataFrame(
        {"user": list("aabb"), "rank": [2, 1, 1, 2], "item": ["hit", "y", "mid", "y"]}
    )
    found = {
        name: e.value for name, e in unskew.evaluate(test, **IDS, lists=lists, log=log).items()
    }
    assert found == pytest.approx(
        {
            "catalogue_ndcg_2": (1 / np.log2(3) / (1 + 1 / np.log2(3)) + 1) / 3,
            "catalogue_recall_2": 1.5 / 3,
            "head_recall_2": 0.5,
            "middle_recall_2": 1,
            "tail_recall_2": 0,
            "weighted_recall_2": (1 / 6 + 1 / 2) / (1 / 6 + 1 / 2 + 1 / 2 + 1 / 3),
            "coverage_2": 3 / 6,
        }
    )
    assert "1 of the 3 test users have no list" in caplog.text


def test_a_comparison_judges_the_lists_that_recommend_gives():
    done = run("popular ease next-item", {"by": "last"})
    verdict = done.comparison.verdict
    test = positives(done.split.test)
    assert (verdict.outcome, verdict.method, verdict.baseline) == ("gain", "next-item", "ease")
    assert verdict.metric == "catalogue_ndcg_10"
    for name, estimate in unskew.evaluate(
        test, **IDS, lists=done.models["ease"].recommend(k=20)
    ).items():
        assert done.comparison.metrics["ease"][name].value == pytest.approx(estimate.value)
    # The model went on to train on the validation rows, which must not flatter or hide them.
    held = done.held_out.query("target == 1").groupby("part")["place.next-item"]
    assert np.ptp(held.apply(lambda places: np.mean(places == 1))) < 0.15


def test_test_rows_have_no_part_in_a_fit():
    def shuffled(parts):
        return replace(parts, test=replace(parts.test, items=parts.test.items[::-1]))

    one, other = (
        run("ease", {"by": "last"}, change).models["ease"]
        for change in (shuffled, lambda parts: parts)
    )
    pd.testing.assert_frame_equal(one.recommend(), other.recommend())


def test_the_report_counts_new_users_and_shows_whom_lists_serve():
    done = run("popular ease", BY_TIME)
    found = done.design.task_definition.diagnose(done)
    earlier = set(positives(done.split.training.log)["user"])
    new = set(positives(done.split.test)["user"]) - earlier
    assert any(f"{len(new)} of the" in warning for warning in found.warnings)
    figures = found.json(done.comparison)["lists"]["by_popularity"]
    assert figures["ease"]["coverage_10"]["value"] > 3 * figures["popular"]["coverage_10"]["value"]
    records = {label: record_of(model) for label, model in done.models.items()}
    assert "Tail recall" in render(done.design, done.comparison, found, done.split, records)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "split", "tested"),
    [
        ("amazon-beauty", {"by": "last"}, 22_363),
        ("gowalla", {"by": "published", "validation": 0.1}, 217_242),
    ],
)
def test_published_logs_have_their_papers_test_rows(name, split, tested, mirror, tmp_path):
    source = published(name)
    data = prepare(source.read(fetch(source, tmp_path, silent)), None)
    assert splits.split(data, SplitConfig(**split), 0).test.targets.sum() == tested
