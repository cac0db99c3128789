"""What a table's comparison says of the model that it saves."""

import re

import numpy as np
import pandas as pd
import pytest

import unskew
from support.pages import printed_commands, words_of
from support.sites import hospital
from unskew.core.audit import ONLY_EVENLY

ROLES = "--id visit --label died --seeds 1 --out results"


def percentages(words, lead):
    before, after = re.search(rf"{lead}[^.]*? from (\d+)% to (\d+)%", words).groups()
    return int(before) / 100, int(after) / 100


def test_the_saved_model_moves_as_the_page_says(command):
    visits = unskew.example("visits")["visits"]
    visits.to_csv("visits.csv", index=False)
    command(f"compare visits.csv {ROLES} --methods logistic")
    words = words_of("results/report.html")
    assert "The gaps are not random." in words

    def mean_risk(rows):
        return unskew.load("results/model").predict(rows)["score"].mean()

    halved = visits.assign(lactate=visits["lactate"].mask(visits.index % 2 == 0))
    said = percentages(words, "If lactate were measured half as often")
    assert said == pytest.approx((mean_risk(visits), mean_risk(halved)), abs=0.02)

    said = percentages(words, "It has sparsity bias")
    audited = percentages(command("audit results/model visits.csv").stdout, "Sparsity bias")
    assert said == pytest.approx(audited, abs=0.02)

    printed = {
        line.split()[0]: command(line).stdout for line in printed_commands("results/report.html")
    }
    assert pd.read_csv("scores.csv")["score"].mean() == pytest.approx(said[0], abs=0.02)
    hinted = re.search(r"If \w+ were measured half as often", printed["audit"])[0]
    assert hinted not in words  # it offers a variable that the page has not tried


def test_a_pass_is_said_to_cover_only_values_hidden_evenly():
    rows = np.random.default_rng(0).normal(size=(2000, 8))
    found = unskew.audit_sparsity(lambda shown: np.nanmean(shown, axis=1), rows)
    assert found.passes
    assert ONLY_EVENLY in found.sentence


@pytest.mark.parametrize(
    ("kind", "accuracy", "subject"),
    [
        ("number", "are typically off by", r"the predicted mean of 'died' \w+ (from|at) 9\d\.\d"),
        (
            "classes",
            "names the right class for",
            r"the predicted chance of '\w+' \w+ (from|at) \d+",
        ),
    ],
)
def test_any_label_is_described_in_its_own_terms(command, kind, accuracy, subject):
    hospital(0, 600, kind=kind).to_csv("site.csv", index=False)
    command(f"compare site.csv {ROLES} --methods boosting")
    words = words_of("results/report.html")
    assert accuracy in words
    assert re.search(f"hidden at random, {subject}", words)
    assert re.search(f"If urea were measured half as often, {subject}", words)
