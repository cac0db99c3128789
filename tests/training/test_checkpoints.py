"""A fit that was stopped goes on from its checkpoint, and ends where it would have."""

import pytest
from pandas.testing import assert_frame_equal

import unskew
from support.routes import FITS
from unskew.training import checkpoints

pytestmark = pytest.mark.usefixtures("small_shards")


@pytest.fixture(autouse=True)
def at_every_sweep(monkeypatch):
    monkeypatch.setattr(checkpoints, "_SECONDS_APART", 0)
    monkeypatch.setattr(checkpoints, "_WORK_TO_SAVE_RATIO", 0)


def sweeps_of(repeating_log, folder, stop_at=None, **options):
    """The sweeps that a fit did, and its model unless it was stopped."""
    done = []

    def progress(label, sweep, total):
        if label.endswith("sweep"):
            done.append(sweep)
            if sweep == stop_at:
                raise KeyboardInterrupt

    try:
        return done, unskew.fit(repeating_log, **options, checkpoint=folder, progress=progress)
    except KeyboardInterrupt:
        return done, None


@pytest.mark.parametrize(
    ("name", "stop_at"), [("random", 9), ("numbers", 3), ("grades", 10), ("als", 3)]
)
def test_a_resumed_fit_is_the_same(name, stop_at, repeating_log, tmp_path):
    sweeps_of(repeating_log, tmp_path, stop_at, **FITS[name])
    done, resumed = sweeps_of(
        repeating_log[::-1] if name == "random" else repeating_log, tmp_path, **FITS[name]
    )
    assert done[0] == stop_at
    whole, interval = unskew.fit(repeating_log, **FITS[name]), name != "als"
    assert_frame_equal(
        resumed.predict(repeating_log, interval=interval),
        whole.predict(repeating_log, interval=interval),
        check_exact=True,
    )
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["grades", "als"])
def test_other_rows_or_another_seed_start_afresh_and_leave_it_alone(name, repeating_log, tmp_path):
    sweeps_of(repeating_log, tmp_path, 3, **FITS[name])
    (saved,) = tmp_path.iterdir()
    assert sweeps_of(repeating_log[20:], tmp_path, **FITS[name])[0][0] == 1
    assert sweeps_of(repeating_log, tmp_path, **FITS[name], seed=1)[0][0] == 1
    saved.write_bytes(saved.read_bytes()[:-8])
    with pytest.raises(unskew.DataError, match="is damaged"):
        sweeps_of(repeating_log, tmp_path, **FITS[name])
