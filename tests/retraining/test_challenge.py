"""Sound days are promoted and bad ones refused, on data with repeats, clusters and new ids."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import replay
from support.generated import PENALTIES, patients, stays
from unskew.core.model import record_of
from unskew.experiments.experiment import Experiment
from unskew.kinds.readers import read_given
from unskew.progress import silent
from unskew.retraining import gate
from unskew.retraining.challenge import Challenge, Champion

PAIRS = {"user": "user", "item": "item"}
CLICKS = PAIRS | {"label": "label", "time": "time"}
LOGS = {
    "lists": (CLICKS, "ease"),
    "probabilities": (CLICKS | {"goal": "liked"}, "naive"),
    "no times": (PAIRS | {"label": "label", "goal": "liked"}, "naive"),
}
SETTINGS = {
    "naive": {"rank": 2, "epochs": 30} | PENALTIES,
    "ease": {"penalty": 100, "emphasis": 1},
    "als": {"rank": 8, "penalty": 2, "unobserved": 0.2, "emphasis": 1},
    "boosting": {"trees": 30, "penalty": 1},
}
NO_SUSPECTS = np.empty(0, np.uint64)
TODAY = 11


@cache
def clicks(seed=0):
    return replay.drifting_clicks(days=TODAY + 9, seed=seed)


def until(day, seed=0):
    return clicks(seed)[clicks(seed)["day"] <= day]


def challenge_of(table, roles, method, by="random", **keys):
    data = read_given(table, roles).data
    values = {"name": "shop", "source": {"simulated": {}}, "task": data.task, "methods": [method]}
    values["split"] = {"by": by, "validation": 0.1, "test": 0.2}
    values["settings"] = {method: SETTINGS.get(method, {})}
    return Challenge(Experiment.parse(values | keys, "Experiment"), data, silent)


def promoted(table, roles, method, champion=None, **keys):
    challenge = challenge_of(table, roles, method, **keys)
    decision = challenge.decide(champion, NO_SUSPECTS)
    assert decision.passed, decision.sentence
    return Champion(*challenge.fit_on_all_rows(decision), same_method=True)


@cache
def yesterdays(kind):
    """With two days behind it, so that it knows how well its scores usually fit new rows."""
    champion = None
    for day in range(TODAY - 3, TODAY):
        champion = promoted(until(day), *LOGS[kind], champion)
    return champion


def decided(table, kind, suspects=NO_SUSPECTS):
    return challenge_of(table, *LOGS[kind]).decide(yesterdays(kind), suspects)


def checks_failed(decision):
    assert not decision.passed
    return {fault.check for fault in decision.findings.faults}


@pytest.mark.parametrize("kind", LOGS)
def test_sound_days_are_promoted_and_the_served_model_knows_every_row(kind):
    champion = yesterdays(kind)
    for day in range(TODAY, TODAY + 3):
        log = until(day)
        champion = promoted(log, *LOGS[kind], champion)
        assert not champion.model.predict(log)["fallback"].any()
        assert champion.model.recommend(k=10, drop_seen=True).merge(log, on=list(PAIRS)).empty


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("spoil", replay.BAD_DAYS, ids=lambda spoil: spoil.__name__)
def test_a_bad_day_is_refused_by_name(kind, spoil):
    log = until(TODAY)
    assert checks_failed(decided(spoil(log, log["day"] == TODAY), kind)) & replay.BAD_DAYS[spoil]


@pytest.mark.parametrize("spoil", replay.BAD_DAYS, ids=lambda spoil: spoil.__name__)
def test_a_fault_of_the_whole_file_is_refused(spoil):
    log = until(TODAY)
    if spoil is replay.labels_all_zero:  # with no positive at all, the reader refuses
        log = log.assign(label=log["label"] * (log["day"] == 0))
    else:
        log = spoil(log, log["day"] >= 0)
    assert checks_failed(decided(log, "lists"))


def shuffled_today(column):
    log = until(TODAY).copy()
    today = log["day"] == TODAY
    names = log[column].unique()
    others = dict(zip(names, np.random.default_rng(0).permutation(names), strict=True))
    log.loc[today, column] = log.loc[today, column].map(others)
    return log


def test_known_ids_that_were_numbered_afresh_are_refused():
    assert "ids_shuffled" in checks_failed(decided(shuffled_today("item"), "lists"))


def test_labels_that_were_joined_to_the_wrong_rows_are_refused():
    log = until(TODAY).copy()
    today = log["day"] == TODAY
    log.loc[today, "label"] = np.random.default_rng(0).permutation(log.loc[today, "label"])
    assert checks_failed(decided(log, "probabilities")) == {"label_relation"}


def test_half_of_a_steady_days_rows_are_missed():
    log = until(TODAY)
    assert checks_failed(decided(log[(log["day"] < TODAY) | (log.index % 2 == 0)], "lists")) == {
        "rows_lost"
    }


def test_one_bad_day_is_found_in_a_weeks_rows():
    log = until(TODAY + 8)
    decision = decided(replay.labels_all_zero(log, log["day"] == TODAY + 2), "lists")
    assert checks_failed(decision) == {"label_rate"}


def test_without_times_a_refused_day_is_not_excused_by_later_ones():
    log = replay.labels_flipped(clicks(), clicks()["day"] == TODAY)
    suspects = decided(log[log["day"] <= TODAY], "no times").findings.suspect_keys
    later = decided(log[log["day"] <= TODAY + 8], "no times", suspects)
    assert "refused earlier" in later.sentence
    assert decided(until(TODAY + 8), "no times", suspects).passed


def test_a_level_that_was_forced_through_is_the_new_level():
    log = until(TODAY + 1).copy()
    log["label"] *= (log["day"] < TODAY) | (log.index % 4 == 0)
    challenge = challenge_of(log[log["day"] <= TODAY], *LOGS["lists"])
    refusal = challenge.decide(yesterdays("lists"), NO_SUSPECTS)
    assert checks_failed(refusal) == {"label_rate"}
    forced = Champion(*challenge.fit_on_all_rows(refusal), same_method=True)
    assert challenge_of(log, *LOGS["lists"]).decide(forced, NO_SUSPECTS).passed


def window_slid(log):
    return log[log["day"] > 0]


def users_deleted(log):
    return log[~log["user"].isin([f"u{number}" for number in range(8)])]


def sorted_by_user(log):
    return log.sort_values("user", kind="stable")


def clicks_came_late(log):
    return log.assign(label=log["label"].mask((log["day"] == TODAY - 1) & (log.index % 9 == 0), 1))


@pytest.mark.parametrize("kind", ["lists", "no times"])
@pytest.mark.parametrize("change", [window_slid, users_deleted, sorted_by_user, clicks_came_late])
def test_ordinary_changes_to_a_log_are_no_fault(kind, change):
    assert decided(change(until(TODAY)), kind).findings.faults == []


def test_drift_is_of_the_new_rows():
    log = until(TODAY)
    decision = decided(replay.user_ids_recoded(log, log["day"] == TODAY), "lists")
    assert decision.drift["unknown_ids"] == 1


@pytest.mark.parametrize("by", ["random", "time", "last"])
def test_a_changed_method_must_earn_its_place_by_the_lists_that_it_serves(by):
    def swapped(old, new):
        champion = promoted(until(TODAY), CLICKS, old)
        changed = Champion(champion.model, champion.snapshot, same_method=False)
        return challenge_of(until(TODAY + 8), CLICKS, new, by).decide(changed, NO_SUSPECTS)

    worse = swapped("ease", "naive")
    better = swapped("naive", "ease")
    assert (worse.passed, worse.gate.metric, better.passed) == (False, "catalogue_ndcg_10", True)
    assert "changed back" in worse.sentence


def test_a_rating_champions_lists_are_guarded_too():
    log = until(TODAY).assign(label=lambda rows: 2 + 2 * rows["label"] + rows.index % 2)
    champion = promoted(log, CLICKS, "auto", settings={"auto": {"budget": 4}})
    changed = Champion(champion.model, champion.snapshot, same_method=False)
    lenient = {"retrain": {"margin": 0.2}, "settings": {"bayes": {"sweeps": 60}}}
    decision = challenge_of(log, CLICKS, "bayes", **lenient).decide(changed, NO_SUSPECTS)
    assert (decision.passed, decision.gate.metric) == (False, "catalogue_ndcg_10")


def test_a_fresher_model_that_is_harmed_is_refused():
    """Few users bring the new rows, and each clicks on all of the same obscure items."""
    log = until(TODAY)
    obscure = log["item"].value_counts().index[-12:]
    bots = pd.MultiIndex.from_product([range(3000), obscure], names=list(PAIRS)).to_frame()
    log = pd.concat([log, bots.assign(label=1, time=86_400 * TODAY)])
    champion = promoted(until(TODAY - 1), CLICKS, "popular")
    challenge = challenge_of(log, CLICKS, "popular", retrain={"gate": 0.02})
    experiment = challenge._experiment
    data = challenge._data
    split = gate.split_of_all_rows(experiment.updated({"split.by": "time"}), data)
    harmed = experiment.fit_all("popular", split.training.with_validation_rows(), silent)
    result = gate.judge(experiment, split, harmed, champion.model, same_method=True)
    assert not result.passed
    assert result.gain.high < 0


def test_a_static_random_sample_judges_a_refit_of_the_champion():
    roles = CLICKS | {"random_flag": "random"}

    def flagged(day):
        return until(day).assign(random=lambda rows: (rows["day"] < 5) & (rows.index % 3 == 0))

    champion = promoted(flagged(TODAY - 1), roles, "naive")
    decision = challenge_of(flagged(TODAY), roles, "naive").decide(champion, NO_SUSPECTS)
    assert (decision.passed, decision.gate.metric) == (True, "log_loss")
    assert decision.gate.champion == pytest.approx(decision.gate.challenger, rel=0.05)


def test_another_positive_rule_needs_force():
    roles, method = LOGS["lists"]
    challenge = challenge_of(until(TODAY), roles | {"positive": "==0"}, method)
    assert "--force" in challenge.decide(yesterdays("lists"), NO_SUSPECTS).sentence


@settings(max_examples=12)
@given(
    st.integers(0, 99), st.sampled_from([{}, {"id": "visit"}, {"group": "patient"}]), st.booleans()
)
def test_neither_model_has_seen_a_gate_row_when_a_tables_window_slides(seed, names, timed):
    table = patients(2100, seed).assign(patient=np.arange(2100) // 3, when=np.arange(2100) // 5)
    table["lactate"] = table["lactate"].fillna(2) + np.arange(2100) * 1e-5  # no two rows are equal
    roles = {"label": "died"} | names | ({"time": "when"} if timed else {})
    unused = {"visit", "patient", "when"} - set(roles.values())
    table = table.drop(columns=list(unused))
    champion = promoted(table[:1700], roles, "boosting")

    splits = []
    with pytest.MonkeyPatch.context() as patch:
        judge = gate.judge
        patch.setattr(gate, "judge", lambda *a, **k: splits.append(a[1]) or judge(*a, **k))
        window = table[400:].sample(frac=1, random_state=seed)
        decision = challenge_of(window, roles, "boosting").decide(champion, NO_SUSPECTS)
    assert (decision.findings.faults, len(decision.new_rows)) == ([], 400)

    def lactates(panel):
        at = [variable.name for variable in panel.layout.variables].index("lactate")
        return set(panel.values[:, 0, at])

    (split,) = splits
    training = split.training.with_validation_rows()
    assert lactates(split.test) <= set(table["lactate"][1700:].astype(np.float32))
    assert set(split.test.rows["group"]).isdisjoint(training.rows["group"])
    if timed:
        assert training.rows["time"].max() <= split.test.rows["time"].min()


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda new: new.assign(died=1 - new["died"]), "label_relation"),
        (lambda new: new.assign(died=0), "label_rate"),
        (lambda new: new.assign(ward="W-" + new["ward"]), "unknown_ids"),
        (lambda new: new.assign(lactate=np.nan), "values_lost"),
        (lambda new: pd.concat([new, new]), "rows_doubled"),
    ],
)
@pytest.mark.parametrize("ids", [True, False])
def test_a_tables_bad_export_is_refused_by_name(spoil, check, ids):
    table = patients(1500)
    roles = {"label": "died", "id": "visit"}
    if not ids:
        table = table.drop(columns="visit")
        roles = {"label": "died"}
    champion = promoted(table[:1200], roles, "boosting")
    spoilt = pd.concat([table[:1200], spoil(table[1200:])], ignore_index=True)
    assert check in checks_failed(
        challenge_of(spoilt, roles, "boosting").decide(champion, NO_SUSPECTS)
    )


@pytest.mark.parametrize("method", ["boosting", "given"])
@pytest.mark.parametrize("sample_grows", [True, False])
def test_a_table_with_a_random_sample_is_judged_on_random_cases(method, sample_grows, monkeypatch):
    table = patients(1800).assign(own=lambda t: t["lactate"].fillna(2))
    table["drawn"] = (table.index % 2 == 0) & (sample_grows | (table.index < 1200))
    roles = {"label": "died", "id": "visit", "random_flag": "drawn", "score": "own"}
    champion = promoted(table[:1200], roles, method)
    splits = []
    judge = gate.judge
    monkeypatch.setattr(gate, "judge", lambda *a, **k: splits.append(a[1]) or judge(*a, **k))
    decision = challenge_of(table, roles, method).decide(champion, NO_SUSPECTS)
    assert (decision.passed, decision.gate.metric) == (True, "log_loss")
    (split,) = splits
    assert split.test.is_random.all()
    assert not split.test.shares_group_with(split.training.with_validation_rows()).any()


def test_classes_and_series_are_retrained():
    table = patients(1500).assign(died=lambda t: pd.cut(t["age"].fillna(50), 3, labels=list("xyz")))
    roles = {"label": "died", "id": "visit"}
    champion = promoted(table, roles, "boosting", promoted(table[:1200], roles, "boosting"))
    assert record_of(champion.model).profile.rows == 1500

    events, outcomes = stays(400)
    events = events.merge(outcomes)
    roles = {"id": "stay", "time": "hour", "variable": "name", "value": "value", "label": "died"}
    champion = promoted(events[events["stay"] < 300], roles, "boosting")
    decision = challenge_of(events, roles, "boosting").decide(champion, NO_SUSPECTS)
    assert (decision.passed, len(decision.new_rows)) == (True, 100)


@pytest.mark.parametrize("lines", [900, 2700])
def test_one_wholesale_buyer_does_not_speak_for_the_day(lines):
    roles = PAIRS | {"time": "time"}
    champion = None
    for day in range(TODAY - 3, TODAY):
        champion = promoted(until(day), roles, "als", champion)
    log = until(TODAY)
    order = pd.DataFrame({"item": np.resize(log["item"].unique(), lines)})
    order = order.assign(user=log["user"].iloc[0], time=86_400 * (TODAY + 0.5) + 4 * order.index)
    decision = challenge_of(pd.concat([log, order]), roles, "als").decide(champion, NO_SUSPECTS)
    assert "label_relation" not in {fault.check for fault in decision.findings.faults}
