"""How `auto` for lists spends its budget, and what later fits take over from earlier ones."""

import re

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import unskew
from support.shops import IDS
from unskew.logs.fit import topn_ensemble
from unskew.logs.methods.topn import als
from unskew.logs.methods.topn.base import ListLearner
from unskew.training.coordinate_search import Guess, raced_search


@pytest.fixture(scope="module")
def log():
    """Each user keeps to one of ten niches. Every 40th ends on an item that no one else has."""
    rng = np.random.default_rng(0)
    users = rng.integers(600, size=8000)
    items = 10 * (rng.random(8000) ** 2 * 60).astype(int) + users % 10
    rows = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    last = pd.DataFrame({"user": range(0, 600, 40), "item": range(1000, 1015)})
    return pd.concat([rows, last]).assign(time=lambda rows: np.arange(len(rows)))


@pytest.fixture
def trainings(monkeypatch):
    """The learner's class and the number of rows, for each training."""
    calls = []
    train = ListLearner.train

    def recording(learner, *arguments):
        calls.append((type(learner), len(learner.problem.log)))
        return train(learner, *arguments)

    monkeypatch.setattr(ListLearner, "train", recording)
    return calls


def share_in_own_niche(model):
    lists = model.recommend(k=5).astype({"user": int, "item": int})
    return (lists["user"] % 10 == lists["item"] % 10).mean()


@pytest.mark.parametrize("budget", [0.001, 0.1])
def test_a_small_budget_trains_each_member_once_on_all_rows(log, trainings, budget):
    model = unskew.fit(log, **IDS, time="time", settings={"budget": budget})

    assert len(set(trainings)) == len(trainings)
    assert {n_rows for _, n_rows in trainings} == {len(log)}
    assert share_in_own_niche(model) > 0.95
    assert "by default" in model._record.notes[0]


def test_the_budget_that_a_note_names_buys_every_member(log):
    def notes(budget):
        return " ".join(
            unskew.fit(log, **IDS, time="time", settings={"budget": budget})._record.notes
        )

    needed = re.search(r"leaves out .*ease.* All members need (\d+) s", notes(0.01))[1]

    assert "leaves out" not in notes(float(needed))


def test_the_model_does_not_depend_on_the_threads_of_blas(log):
    def scores(threads):
        with threadpool_limits(threads, "blas"):
            model = unskew.fit(log, **IDS, time="time", settings={"budget": 3})
        return model.recommend()["score"].tolist()

    assert scores(1) == scores(2)


def test_more_budget_buys_trials_until_they_stop_paying(log, trainings):
    counts = []
    for budget in 0.1, 600, 60_000:
        trainings.clear()
        unskew.fit(log, **IDS, time="time", settings={"budget": budget})
        counts.append(len(trainings))

    assert counts[0] < counts[1] == counts[2]


def test_members_that_lack_few_rows_are_kept_and_know_every_history(log, trainings, monkeypatch):
    monkeypatch.setattr(topn_ensemble, "_NEGLIGIBLE_SHARE", 1)
    model = unskew.fit(log, **IDS, time="time")

    assert max(n_rows for _, n_rows in trainings) < len(log)
    assert share_in_own_niche(model) > 0.95
    lists = model.recommend(k=10_000).astype({"user": int, "item": int})
    assert lists.merge(log).empty
    assert set(lists["item"]) == set(log["item"])


def test_a_final_als_goes_on_from_its_trial(log, monkeypatch):
    calls = []
    factorise = als.factorise

    def recording(shards, loss, rank, n_sweeps, problem, progress, start):
        vectors = factorise(shards, loss, rank, n_sweeps, problem, progress, start)
        calls.append((n_sweeps, start, dict(zip(problem.items.ids, vectors, strict=True))))
        return vectors

    monkeypatch.setattr(als, "factorise", recording)
    unskew.fit(log, **IDS, time="time", method="als", settings={"rank": 16})

    *trials, (n_sweeps, start, final) = calls
    assert (trials[0][:2], n_sweeps) == ((8, None), 4)
    expected = [[each.get(item, np.zeros(16)) for item in final] for _, _, each in trials]
    assert any(np.array_equal(start, vectors) for vectors in expected)


def test_a_race_reads_only_the_first_sample_of_a_trial_that_is_behind():
    read = []

    def trial(values):
        def samples():
            for number in range(3):
                read.append(values["x"])
                noise = np.random.default_rng([number, int(values["x"])]).normal(0, 0.1, 200)
                yield np.log2(values["x"] / 16) ** 2 + noise

        return values["x"], samples()

    assert raced_search({"x": Guess(4, 2)}, trial) == 16
    assert read == [4, 4, 4, 8, 8, 8, 16, 16, 16, 32]


@pytest.mark.parametrize(("start", "expected"), [(1, 8), (16, 16)])
def test_a_search_moves_to_no_value_above_the_highest(start, expected):
    def trial(values):
        return values["x"], [np.full(10, 1 / values["x"])]

    assert raced_search({"x": Guess(start, 2, highest=10)}, trial) == expected
