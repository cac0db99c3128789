"""With a random sample, a rating is predicted for a pair that is shown at random."""

import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import ROLES, self_selected_stars
from support.pages import figures_in


@pytest.mark.parametrize(
    ("method", "continuous", "roles"),
    [
        ("offsets", False, {}),
        ("bayes", False, {}),
        ("bayes", True, {}),
        ("auto", False, {"time": "time"}),
    ],
)
def test_scores_have_the_level_of_the_random_sample(method, continuous, roles, tmp_path):
    log, random, others = self_selected_stars(continuous)
    gap = log["label"].mean() - random["label"].mean()
    assert gap > 0.6

    unskew.fit(log, **ROLES, **roles, random=random, method=method).save(tmp_path / "model")
    scores = unskew.load(tmp_path / "model").predict(others)["score"].to_numpy()
    assert scores.mean() == pytest.approx(random["label"].mean(), abs=gap / 5)
    assert np.corrcoef(scores, others["label"])[0, 1] > 0.4


def test_a_network_learns_the_random_rows_as_if_they_were_logged():
    log, random, others = self_selected_stars()
    settings = {"hidden": 8, "epochs": 5, "penalty": 1, "patience": None}
    given = {**ROLES, "method": "autorec-item", "settings": settings}
    apart = unskew.fit(log, random=random, **given).predict(others)
    joined = unskew.fit(pd.concat([log, random]), **given).predict(others)
    np.testing.assert_allclose(apart["score"], joined["score"], atol=0.02)


def test_a_comparison_tests_on_the_random_rows_and_says_that_the_log_misleads():
    log, random, _ = self_selected_stars()
    found = unskew.compare(log, **ROLES, random=random, methods="offsets,bayes", seeds=1)
    means = figures_in(str(found), "The log misleads. In it 'label' averages #, against # for")
    assert means == pytest.approx([log["label"].mean(), random["label"].mean()], abs=0.02)
    assert "<th>random train</th>" in found.report


def test_a_few_random_rows_do_not_clear_the_log():
    log, _, _ = self_selected_stars()
    few = log.sample(25, random_state=0).assign(item=lambda rows: (rows["item"] + 1) % 60)
    found = str(unskew.compare(log, **ROLES, random=few, methods="offsets", seeds=1))
    assert found.startswith("The 25 random rows are too few to tell")
    assert "typically misses" not in found


def test_shards_take_the_random_sample_too(tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.logs.readers.shard_eligibility.MANY_ROWS", 0)
    log, random, others = self_selected_stars()
    log.to_csv(tmp_path / "log.csv", index=False)
    model = unskew.fit(tmp_path / "log.csv", **ROLES, random=random, method="bayes")
    assert model.predict(others)["score"].mean() == pytest.approx(random["label"].mean(), abs=0.15)
