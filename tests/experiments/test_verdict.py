"""How a verdict is chosen and split, and the cross-fitted scores that it rests on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from scipy.stats import spearmanr

from support.generated import PENALTIES, confounded
from unskew.core.comparison import score_column
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.experiments.experiment import Experiment
from unskew.experiments.verdict import compare
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import split
from unskew.logs.task import DEBIASING
from unskew.stats.metrics import log_losses

SHARES = SplitConfig(validation=0.1, test=0.8)


@cache
def parts():
    return split(confounded(users=200, random_rows=8000), SHARES, seed=0)


def judged(noise, tamper=lambda rows: rows):
    """Each method scores the true logit plus its own noise. `naive` is also too hopeful."""
    rows, rng = DEBIASING.held_out(parts()).assign(seed=0).reset_index(), np.random.default_rng(0)
    for label, spread in noise.items():
        rows[score_column(label)] = expit(logit(rows["truth"]) + rng.normal(0, spread, len(rows)))
    rows[score_column("naive", "recalibrated")] = rows[score_column("naive")]
    rows[score_column("naive")] = expit(logit(rows[score_column("naive")]) + 1.5)
    design = {"name": "trial", "source": {"simulated": {}}, "task": "debiasing", "seeds": 1}
    experiment = Experiment(**design, split=SHARES, methods=list(noise))
    return compare(experiment, tamper(rows), parts())


def test_what_recalibration_gives_anyone_is_no_gain():
    found = judged({"naive": 0, "uniform": 1, "res-ips": 0})
    verdict, losses = found.verdict, {m: row["log_loss"].value for m, row in found.metrics.items()}
    assert losses["res-ips"] < losses["uniform"] < losses["naive"]
    assert (verdict.outcome, verdict.baseline, found.chosen) == ("no gain", "naive", "naive")
    assert verdict.level.value == pytest.approx(losses["naive"] - losses["res-ips"])
    assert verdict.order.value == pytest.approx(0)


def test_level_and_order_add_up_to_the_gain_over_the_uncalibrated_baseline():
    found = judged({"naive": 1, "res-ips": 0})
    verdict, losses = found.verdict, {m: row["log_loss"].value for m, row in found.metrics.items()}
    assert verdict.outcome == "gain"
    assert min(verdict.level.low, verdict.order.low) > 0
    whole = verdict.level.value + verdict.order.value
    assert whole == pytest.approx(losses["naive"] - losses["res-ips"])


@pytest.mark.parametrize(("noise", "expected"), [(0.3, "auto"), (1.5, "ips")])
def test_auto_is_judged_unless_another_method_clearly_beats_it(noise, expected):
    luckiest_of = dict.fromkeys(("snips", "dr", "mrdr", "bal-dr", "res-dr"), noise)
    found = judged({"naive": 1, "ips": 0.3, "auto": noise} | luckiest_of)
    assert found.verdict.method == expected


def test_cross_fitted_rows_have_a_say_and_test_rows_have_none():
    def worse(label, part):
        column = score_column(label)
        return lambda rows: rows.assign(**{column: rows[column].mask(rows["part"] == part, 0.9)})

    for spoilt, other in ("ips", "dr"), ("dr", "ips"):
        noise = {"naive": 1, "ips": 0, "dr": 0}
        assert judged(noise, worse(spoilt, "random_train")).verdict.method == other
        assert judged(noise | {other: 1}, worse(spoilt, "test")).verdict.method == spoilt


def scores_of(method, of, **settings):
    candidate, training = DEBIASING.find(method).candidate(settings), of.training
    model = DEBIASING.fit(
        candidate, training, LogProfile.of(training.log), Job(0, torch.device("cpu"))
    )
    rows = DEBIASING.held_out(of)
    return model, rows.assign(score=DEBIASING.scores(model, of, rows))


def test_a_model_that_remembers_random_rows_does_not_shine_on_them():
    training, rng = parts().training, np.random.default_rng(0)
    coins = replace(training.random, labels=1.0 * (rng.random(len(training.random)) < 0.5))
    noisy = replace(parts(), training=replace(training, random=coins))
    model, rows = scores_of("uniform", noisy, penalty=0.01, offset_penalty=1, calibrate=False)
    rows = rows[rows["part"] == "random_train"]
    remembered = model.predict(rows[["user", "item"]])["score"].to_numpy()
    assert log_losses(coins.targets, remembered).mean() < 0.2
    assert log_losses(coins.targets, rows["score"].to_numpy()).mean() > np.log(2)


@pytest.mark.parametrize("method", ["naive", "pooled", "ips", "res-dr"])
def test_a_random_sample_sets_the_level_unless_that_is_turned_off(method):
    def bias(**settings):
        rows = scores_of(method, parts(), **PENALTIES, rank=2, epochs=20, **settings)[1]
        return (rows["score"] - rows["truth"])[rows["part"] == "test"].mean()

    assert abs(bias()) < 0.03
    assert method == "res-dr" or bias(calibrate=False) > 0.08


@pytest.mark.parametrize("side", ["user", "item"])
def test_confounding_that_varies_puts_the_log_in_the_wrong_order(side):
    def agreement(**changes):
        data = confounded(users=300, items=300, random_rows=90_000, confounding=0, **changes)
        log, random = (
            rows.to_frame().groupby(side, observed=True) for rows in (data.log, data.random)
        )
        means = pd.concat([log["label"].mean(), random["truth"].mean()], axis=1).dropna()
        return spearmanr(means).statistic

    assert agreement(**{f"confounding_by_{side}": 2}) < agreement() - 0.1


@pytest.mark.parametrize("repeat_labels", [True, False])
def test_a_pair_in_both_samples_repeats_its_label_only_if_asked(repeat_labels):
    data = confounded(repeat_labels=repeat_labels)
    both = data.log.to_frame().merge(data.random.to_frame(), on=["user", "item"])
    assert (both["label_x"] == both["label_y"]).all() == repeat_labels
    assert data.random.targets.mean() == pytest.approx(data.random.extras["truth"].mean(), abs=0.03)
