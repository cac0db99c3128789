"""`evaluate` for several scores or lists."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unskew

ROLES = {"user": "user", "label": "click"}


def scored(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=n)
    old = logits + rng.normal(0, 1, n)
    columns = {
        "user": rng.integers(n // 10, size=n),
        "item": rng.integers(50, size=n),
        "click": rng.binomial(1, expit(logits)),
        "old": expit(old / 2).round(2),
        "better": expit((old + 0.15 * logits) / 2),
        "worse": rng.normal(0, 5, n),
        "alike": expit((logits + rng.normal(0, 1, n)) / 2),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("roles", [ROLES, {"label": "click"}], ids=["log", "table"])
def test_pairing_finds_a_gain_that_separate_intervals_hide(roles):
    rows = scored()
    found = unskew.evaluate(rows, score=["old", "better", "worse", "alike"], **roles)
    for name in found.metrics:
        assert found.metrics[name] == unskew.evaluate(rows, score=name, **roles)
    old, better = (found.metrics[name]["auc"] for name in ("old", "better"))
    assert better.low < old.high
    assert found.gains["better"]["auc"].value == pytest.approx(better.value - old.value)
    assert found.gains["better"]["log_loss"].low > 0
    assert "log_loss" not in found.gains["worse"]
    outcomes = {name: verdict.outcome for name, verdict in found.verdicts.items()}
    assert outcomes == {"better": "gain", "worse": "no gain", "alike": "cannot tell"}

    alone = unskew.evaluate(rows, score=["old", "alike"], **roles).gains["alike"]["auc"]
    assert found.gains["alike"]["auc"].high > alone.high


def test_the_rows_that_would_tell_do():
    rows = scored(600, seed=3)
    verdict = unskew.evaluate(rows, score=["old", "alike"], **ROLES).verdicts["alike"]
    assert f"{verdict.more_rows:,} more test rows" in verdict.sentence
    copies = 1 + -(-verdict.more_rows // 600)
    more = pd.concat(rows.assign(user=rows["user"] + 1000 * copy) for copy in range(copies))
    then = unskew.evaluate(more, score=["old", "alike"], **ROLES).verdicts["alike"]
    assert then.outcome != "cannot tell"
    fewer = unskew.evaluate(more[: len(more) // 4], score=["old", "alike"], **ROLES)
    assert fewer.verdicts["alike"].outcome == "cannot tell"


def test_logged_rows_with_propensities_are_judged_by_the_weighted_loss():
    rows = scored().assign(p=0.2)
    found = unskew.evaluate(rows, score=["old", "better"], item="item", propensity="p", **ROLES)
    assert found.verdicts["better"].metric == "log_loss_snips"


def test_the_command_pairs_scores_and_lists(command):
    rows = scored().drop_duplicates(["user", "item"])
    rows.to_csv("test.csv", index=False)
    line = "evaluate test.csv --user user --label click"
    printed = command(f"{line} --score old --score better --metric log_loss").stdout
    assert "better beats old: its Log loss" in printed

    for name in "worse", "better":
        top = rows.sort_values(["user", name], ascending=False).groupby("user").head(3)
        top[["user", "item"]].to_csv(f"{name}.csv", index=False)
    line += " --item item --lists worse.csv --lists better.csv --json"
    found = json.loads(command(line).stdout)
    assert found["verdicts"]["better.csv"]["outcome"] == "gain"
    assert found["gains"]["better.csv"]["catalogue_ndcg_3"]["low"] > 0


def test_what_cannot_be_paired_is_refused():
    rows = scored(300)
    with pytest.raises(unskew.ConfigError, match="twice"):
        unskew.evaluate(rows, score=["old", "old"], **ROLES)
    with pytest.raises(unskew.ConfigError, match="measured by 'log_loss'"):
        unskew.evaluate(rows, score=["old", "worse"], metric="log_loss", **ROLES)
    rows.loc[7, "better"] = np.nan
    with pytest.raises(unskew.DataError, match="'better', data row 8"):
        unskew.evaluate(rows, score=["old", "better"], **ROLES)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"user": "u", "item": "i", "lists": "top.csv", "score": "s"}, "Give one of them"),
        ({"user": "u", "lists": "top.csv"}, "name the test rows"),
        ({"user": "u", "score": "s", "log": "log.csv"}, "Omit it to measure scores"),
        ({"score": "s", "cutoffs": [3]}, "rank each user"),
        ({"score": "s", "without_positives": "zero"}, "rank each user"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(given, message):
    rows = pd.DataFrame({"u": [1, 1, 2], "i": [1, 2, 1], "y": [0, 1, 1], "s": [0.1, 0.5, 0.4]})
    with pytest.raises(unskew.ConfigError, match=message):
        unskew.evaluate(rows, label="y", **given)
