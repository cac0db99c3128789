import pytest

import unskew
from support.generated import ROLES, confounded, frames
from unskew.core.model import record_of
from unskew.training.coordinate_search import Guess
from unskew.training.tuning import Tuning

GUESSES = {"a": Guess(1, 2), "b": Guess(1, 2)}


def test_an_interrupted_search_resumes_to_the_same_trials(tmp_path):
    calls = []

    def loss(values):
        calls.append(values)
        if len(calls) == 13:
            raise KeyboardInterrupt
        return (values["a"] - 4) ** 2 + (values["b"] - 0.5) ** 2

    tuning = Tuning(20, tmp_path / "journal")
    with pytest.raises(KeyboardInterrupt):
        tuning.search("study", GUESSES, loss, seed=0)
    with (tmp_path / "journal").open("a") as cut_short:
        cut_short.write('{"op_code":4,"wor')
    resumed = tuning.search("study", GUESSES, loss, seed=0)
    assert len(calls) == 21
    assert resumed == Tuning(20).search("study", GUESSES, loss, seed=0)
    assert min(trial["loss"] for trial in resumed) < resumed[0]["loss"] / 5


def test_a_trial_that_diverges_loses_but_does_not_end_the_search():
    def loss(values):
        if values["a"] > 1:
            raise unskew.TrainingError
        return 1 / values["a"]

    best = min(Tuning(12).search("study", GUESSES, loss, seed=0), key=lambda trial: trial["loss"])
    assert best["a"] <= 1


def test_a_file_that_is_no_journal_is_left_alone(tmp_path):
    for content in ("user,item\n1,2\n", "one line", '{"a": 1}\n'):
        (tmp_path / "notes").write_text(content)
        with pytest.raises(unskew.DataError, match="tuning journal"):
            Tuning(2, tmp_path / "notes").search("study", GUESSES, lambda _: 1.0, seed=0)
        assert (tmp_path / "notes").read_text() == content


def test_tuning_keeps_what_was_given_and_its_settings_can_be_reused(command):
    log, random = frames(confounded())
    log.to_csv("log.csv", index=False)
    random.to_csv("random.csv", index=False)
    line = "fit log.csv --user user --item item --label label --random random.csv"
    command(f"{line} --method res-ips --set penalty=3 --set epochs=15 --trials 4 --out tuned")
    command(f"{line} --settings-from tuned --out again")
    tuned, again = unskew.load("tuned"), unskew.load("again")
    trials = record_of(tuned).trials
    best = min(trials, key=lambda trial: trial["loss"])
    assert (len(trials), tuned.settings["penalty"]) == (4, 3)
    assert tuned.settings["weights"]["joint"] == best["weights.joint"]
    assert again.method == "res-ips"
    assert [list(trial) for trial in record_of(again).trials] == [["loss"]]  # only to calibrate
    assert again.predict(random).equals(tuned.predict(random))


def test_other_rows_get_trials_of_their_own(tmp_path):
    def trials(log):
        options = {"method": "naive", "trials": 2, "journal": tmp_path / "journal"}
        options["settings"] = {"epochs": 5}
        return record_of(unskew.fit(log, **ROLES, **options)).trials

    log = frames(confounded())[0]
    assert trials(log) == trials(log) != trials(log[:-100])
