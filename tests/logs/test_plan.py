"""What is judged is what is served."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unskew
from benchmarks.replay import drifting_clicks
from support.generated import PENALTIES
from unskew.core.model import record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.kinds.readers import read_given
from unskew.logs.plan import Question
from unskew.progress import silent

PAIRS = {"user": "user", "item": "item"}
CLICKS = PAIRS | {"time": "time", "label": "label"}


@cache
def clicks(seed=0):
    log = drifting_clicks(days=6, rows_a_day=1500, seed=seed)
    return log.assign(random=np.random.default_rng(seed).random(len(log)) < 0.2)


def compared(log, roles, methods, by="time", **keys):
    data = read_given(log, roles).data
    values = {"name": "shop", "source": {"simulated": {}}, "task": data.task, "methods": methods}
    values["split"] = {"by": by, "validation": 0.15, "test": 0.2}
    values["settings"] = {"ease": {"emphasis": 1}, "naive": {"rank": 2, "epochs": 10} | PENALTIES}
    experiment = Experiment.parse(values | keys, "Experiment")
    task = experiment.task_definition
    split = task.split(data, experiment.split, 0)
    trained = experiment.train({0: split}, {0: task.profile(split.training)}, silent)
    models = {record_of(model).label: model for model in trained}
    predictions = predict_held_out(experiment, {0: split}, lambda label, seed: models[label])
    return data, split, models, predictions, compare(experiment, predictions, split)


@settings(max_examples=8)
@given(
    st.integers(0, 3),
    st.sampled_from(["time", "last", "random"]),
    st.sampled_from([CLICKS, CLICKS | {"label": None}]),
    st.permutations(["popular", "ease", "naive"]),
)
def test_the_verdicts_figure_is_that_of_the_lists_that_recommend_gives(seed, by, roles, methods):
    roles = {role: column for role, column in roles.items() if column}
    data, split, models, _, found = compared(clicks(seed), roles, methods, by)
    assert found.verdict.metric == Question.of(data).metric == "catalogue_ndcg_10"

    earlier = split.training.with_validation_rows().log
    counted = split.test.targets == 1
    if not split.training.context.comes_back:
        counted &= ~np.isin(split.test.pair_keys(), earlier.pair_keys())
    wanted = split.test[counted].to_frame()[list(PAIRS)].astype(str)
    for label, model in models.items():
        assert record_of(model).profile.rows == len(earlier), "all learn the same rows"
        lists = model.recommend(wanted["user"].unique(), k=10)
        served = unskew.evaluate(wanted, **PAIRS, lists=lists)["catalogue_ndcg_10"]
        assert found.metrics[label]["catalogue_ndcg_10"].value == pytest.approx(served.value)


@pytest.mark.parametrize(
    ("roles", "metric", "tested_on"),
    [
        (CLICKS | {"goal": "liked"}, "log_loss", "log"),
        (CLICKS | {"random_flag": "random"}, "log_loss", "random"),
        (CLICKS | {"random_flag": "random", "goal": "picked"}, "catalogue_ndcg_10", "log"),
    ],
)
def test_a_data_set_and_its_split_pose_one_question(roles, metric, tested_on):
    data, split, models, _, found = compared(clicks(), roles, ["naive"], by="random")
    assert Question.of(data) == Question.of(split.training) == Question.of(split)
    assert (found.verdict.metric, split.tested_on) == (metric, tested_on)
    lists = models["naive"].recommend(k=1)
    assert models["naive"]._summarise_lists(lists)["goal"] == Question.of(data).goal


@pytest.mark.parametrize("methods", ["popular ease", "ease popular"])
def test_among_baselines_the_best_lists_win(methods):
    *_, found = compared(drifting_clicks(days=20, rows_a_day=2000), CLICKS, methods, by="random")
    assert (found.chosen, found.verdict.outcome) == ("ease", "gain")


def test_methods_that_only_rank_are_compared_by_a_figure_that_they_have():
    *_, found = compared(clicks(), CLICKS | {"goal": "liked"}, "popular ease")
    assert found.verdict.metric == "user_auc"
    assert found.verdict.gain is not None


def test_a_loss_is_refused_for_methods_that_only_rank():
    with pytest.raises(unskew.ConfigError, match="only rank"):
        compared(clicks(), CLICKS, "popular ease", metric="log_loss")


def test_no_figure_is_shown_that_cannot_vary():
    *_, found = compared(clicks().drop_duplicates(list(PAIRS)), CLICKS, "popular", by="last")
    assert not {"ndcg_5", "recall_5", "user_auc"} & found.metrics["popular"].keys()
    few_items = clicks().assign(item=pd.factorize(clicks()["item"])[0] % 15)
    *_, found = compared(few_items, CLICKS, "popular")
    assert "catalogue_recall_10" in found.metrics["popular"]
    assert "catalogue_recall_20" not in found.metrics["popular"]


def test_a_refit_is_chosen_by_validation_scores_from_before_it():
    flexible = {"naive": {"rank": 16, "penalty": 0.01, "offset_penalty": 0.01}}
    *_, rows, _ = compared(clicks(), CLICKS, "naive", by="random", settings=flexible)
    errors = (rows["score.naive"] - rows["target"]).abs().groupby(rows["part"]).mean()
    assert errors["validation"] == pytest.approx(errors["test"], rel=0.15)
