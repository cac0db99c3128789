"""A retrain starts from the champion, except where that would leak rows or pass on harm."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

import unskew
from benchmarks import replay
from support.generated import ROLES, confounded, frames
from support.routes import PAIRS
from unskew.core.learner import Trained
from unskew.core.model import record_of
from unskew.experiments.experiment import Experiment
from unskew.kinds.readers import read_given
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.topn.ease import EASE
from unskew.logs.model import parts_of
from unskew.ops.registry import Registry
from unskew.ops.retraining import retrain
from unskew.progress import silent
from unskew.retraining import challenge as challenge_module
from unskew.retraining.challenge import Challenge, Champion

CLICKS = ROLES | {"time": "time"}
LOG = replay.drifting_clicks(days=12, seed=0)
YESTERDAY, TODAY = LOG[LOG["day"] <= 10], LOG[LOG["day"] <= 11]
NO_SUSPECTS = np.empty(0, np.uint64)
GIVEN = {"penalty": 100, "emphasis": 1}


class Training(NamedTuple):
    start: IndexedScorer | None
    validates: bool
    result: Trained


@pytest.fixture
def trainings(monkeypatch):
    """Makes `ease` a learner that takes a start, and lists each training that it does."""
    done = []

    class RecordingLearner(EASE.learner):
        start = None

        def start_from(self, predictor):
            self.start = predictor

        def train(self, settings, progress, stop_at=None):
            result = super().train(settings, progress, stop_at)
            done.append(Training(self.start, self.problem.validation is not None, result))
            return result

    monkeypatch.setitem(vars(EASE), "learner", RecordingLearner)
    return done


def experiment_of(method="ease", settings=GIVEN, **keys):
    values = {"name": "shop", "source": {"simulated": {}}, "task": "debiasing", "methods": [method]}
    values |= {"split": {"validation": 0.1, "test": 0.2}, "settings": {method: settings}}
    return Experiment.parse(values | keys, "Experiment")


def retrained(rows, champion=None, roles=CLICKS, **keys):
    """Return the decision, and the model that would serve if it were promoted."""
    challenge = Challenge(experiment_of(**keys), read_given(rows, roles).data, silent)
    decision = challenge.decide(champion, NO_SUSPECTS)
    return decision, Champion(*challenge.fit_on_all_rows(decision), same_method=True)


def scorer_of(champion):
    return parts_of(champion.model).scores.scorer


@pytest.mark.parametrize("settings", [GIVEN, {}, {"disliked": "auto", "memory": "auto"}])
@pytest.mark.parametrize("roles", [CLICKS, ROLES], ids=["times", "no times"])
def test_the_challenger_starts_from_the_champion_and_the_served_model_from_it(
    settings, roles, trainings
):
    _, champion = retrained(YESTERDAY, roles=roles, settings=settings)
    trainings.clear()
    decision, _ = retrained(TODAY, champion, roles, settings=settings)
    assert decision.gate.passed
    challenger, served = trainings
    assert challenger.start.scorer is scorer_of(champion)
    assert set(challenger.start.items.ids) == set(YESTERDAY["item"].astype(str))
    assert served.start.scorer is challenger.result.predictor.scorer


def test_with_too_few_rows_for_a_gate_the_served_model_starts_from_the_champion(trainings):
    _, champion = retrained(TODAY[:-5])
    decision, _ = retrained(TODAY, champion)
    assert decision.gate is None
    assert trainings[-1].start.scorer is scorer_of(champion)


def test_no_fit_starts_from_a_champion_that_has_learnt_the_rows_that_judge_it(trainings):
    log, random = frames(confounded())
    log = log.sample(frac=1, random_state=0)
    roles = ROLES | {"random": random, "goal": "liked"}
    settings = GIVEN | {"calibrate": False}
    _, champion = retrained(log[:2000], roles=roles, settings=settings)
    trainings.clear()
    decision, _ = retrained(log, champion, roles, settings=settings)
    assert decision.gate  # on the random sample, which has not grown
    assert [training.start for training in trainings[:-1]] == [None, None]


def test_a_fit_that_validates_starts_afresh(trainings):
    log, random = frames(confounded())
    roles = ROLES | {"random": random, "goal": "liked"}
    settings = GIVEN | {"calibrate": True}
    _, champion = retrained(log[:-5], roles=roles, settings=settings)
    trainings.clear()
    retrained(log, champion, roles, settings=settings)
    assert {training.start for training in trainings if training.validates} == {None}


@pytest.mark.parametrize("change", ["settings", "forced", "seed", "release", "roles"])
def test_nothing_is_inherited_from_a_champion_that_is_suspect_or_unlike(
    change, trainings, monkeypatch
):
    _, champion = retrained(YESTERDAY, roles=ROLES if change == "roles" else CLICKS)
    keys = {}
    if change == "settings":
        champion = replace(champion, same_method=False)
        keys["settings"] = GIVEN | {"penalty": 101}
    elif change == "forced":
        champion = replace(champion, forced=True)
    elif change == "seed":
        keys["seeds"] = [1]
    elif change == "release":
        monkeypatch.setattr(challenge_module, "__version__", "99")
    trainings.clear()
    retrained(TODAY, champion, **keys)
    starts = [training.start.scorer for training in trainings if training.start]
    assert all(start is not scorer_of(champion) for start in starts)
    assert trainings[0].start is None


def test_a_forced_promotion_neither_inherits_nor_passes_on(trainings, workspace):
    def outcome(rows, force=False):
        trainings.clear()
        data = read_given(rows, CLICKS).data
        return retrain(experiment_of(), lambda: data, workspace.folder, force, silent)["outcome"]

    assert outcome(LOG[LOG["day"] <= 8]) == outcome(LOG[LOG["day"] <= 9]) == "promoted"
    assert trainings[0].start  # from a champion that was saved and opened
    spoilt = replay.labels_all_zero(YESTERDAY, YESTERDAY["day"] == 10)
    assert outcome(spoilt) == "refused"
    assert outcome(spoilt, force=True) == "promoted"
    assert [training.start for training in trainings] == [None]
    assert Registry(workspace.folder, "shop").state().champions[-1].forced

    grown = replay.labels_all_zero(TODAY, TODAY["day"] == 10)
    assert outcome(grown) == "promoted"
    assert trainings[0].start is None


def test_autos_searches_start_at_the_champions_settings_and_run_once(monkeypatch, tmp_path):
    log = TODAY.drop_duplicates(["user", "item"])[:3200]
    _, champion = retrained(log[:2400], roles=PAIRS, method="auto", settings={})
    champion.model.save(tmp_path)
    champion = replace(champion, model=unskew.load(tmp_path))
    chosen = record_of(champion.model).member_settings["ease"]
    chosen["penalty"] = 12.3  # far from any guess

    tried = []
    train = EASE.learner.train

    def recording_train(learner, settings, progress, stop_at=None):
        if type(learner) is EASE.learner and learner.problem.validation:
            tried.append(settings.penalty)
        return train(learner, settings, progress, stop_at)

    monkeypatch.setattr(EASE.learner, "train", recording_train)
    challenge = Challenge(experiment_of("auto", {}), read_given(log, PAIRS).data, silent)
    decision = challenge.decide(champion, NO_SUSPECTS)
    assert tried[0] == 12.3
    assert len(set(tried)) > 1

    tried.clear()
    served, _ = challenge.fit_on_all_rows(decision)
    judged = record_of(decision.parent).member_settings
    assert record_of(served).member_settings == judged
    assert tried == [judged["ease"]["penalty"]]
