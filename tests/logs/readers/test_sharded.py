"""A large log is read part by part, and gives the model that it would if it were read whole."""

import numpy as np
import pytest

import unskew
from support.routes import ALS, BAYES, FITS, PAIRS, RATED, assert_alike
from unskew.core.model import record_of
from unskew.kinds import readers
from unskew.logs.readers import shard_eligibility

pytestmark = pytest.mark.usefixtures("small_shards")


@pytest.fixture
def in_shards(monkeypatch):
    """Fits as if the log were large, and fails if it is read whole."""

    def fit(data, **options):
        with monkeypatch.context() as patch:
            patch.setattr(shard_eligibility, "MANY_ROWS", 0)
            patch.setattr(shard_eligibility, "_TOO_MANY_FOR_TIME_EFFECTS", 0)
            patch.delattr(readers, "read_given")
            return unskew.fit(data, **options)

    return fit


@pytest.mark.parametrize("name", FITS)
def test_it_is_the_same_model(name, repeating_log, log_parts, in_shards, tmp_path):
    whole = unskew.fit(repeating_log, **FITS[name])
    in_shards(log_parts, **FITS[name]).save(tmp_path / "model")
    sharded = unskew.load(tmp_path / "model")
    assert_alike(sharded, whole, repeating_log)
    ours, theirs = record_of(sharded), record_of(whole)
    assert (ours.kind, ours.positive, ours.columns) == (
        theirs.kind,
        theirs.positive,
        theirs.columns,
    )
    assert (ours.profile.users, ours.profile.items) == (theirs.profile.users, theirs.profile.items)
    assert dict(ours.profile.targets) == pytest.approx(dict(theirs.profile.targets))
    assert sharded.settings == whole.settings
    losses = [[trial["loss"] for trial in own.trials] for own in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], abs=0.01)
    np.testing.assert_equal(sharded._parts.extras, whole._parts.extras)


def test_parts_may_differ_in_form_and_lack_cells(repeating_log, in_shards, tmp_path, caplog):
    words = repeating_log.assign(
        label=np.where(repeating_log["label"] > 3, "buy", "view")
    ).sort_values("label")
    words[:1000].astype({"user": float}).to_csv(tmp_path / "a.csv", index=False)
    words[1000:].to_parquet(tmp_path / "b.parquet")
    (tmp_path / "c.csv").write_text("user,item,label\n,7,buy\nghost,,view\n3,5,buy\n")
    options = RATED | BAYES | {"positive": "buy"}
    sharded = in_shards(tmp_path, **options)
    assert "Rows with no user are left out: 1" in caplog.text
    assert "ghost" not in sharded._parts.scores.users.ids
    assert_alike(sharded, unskew.fit(tmp_path, **options), repeating_log)


def test_times_choose_among_repeated_ratings_across_parts(
    repeating_log, log_parts, in_shards, caplog
):
    sharded = in_shards(log_parts, **RATED, time="day", **BAYES)
    assert f"300 of {len(repeating_log)} ratings are followed" in caplog.text
    assert "times only order" in record_of(sharded).notes[-1]
    latest = repeating_log.sort_values("day", kind="stable").drop_duplicates(
        ["user", "item"], keep="last"
    )
    assert_alike(sharded, unskew.fit(latest, **RATED, **BAYES), repeating_log)


def test_a_fault_in_a_large_log_is_told_as_in_a_small_one(log_parts, monkeypatch):
    monkeypatch.setattr(shard_eligibility, "MANY_ROWS", 0)
    with pytest.raises(unskew.ConfigError, match="has no label 'nine'"):
        unskew.fit(log_parts, **RATED, positive="nine", **ALS)
    assert unskew.fit(
        log_parts, **PAIRS, time="day", method="als", settings=ALS["settings"] | {"memory": 2}
    )
