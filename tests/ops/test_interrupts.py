import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from sqlalchemy import Engine, event

from support.generated import SMALL, confounded
from unskew.experiments.experiment import Experiment
from unskew.logs.data.splits import split
from unskew.ops.interrupts import uninterrupted
from unskew.ops.tracking import Tracker
from unskew.progress import silent


class Stopped(BaseException):
    pass


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM])
def interrupt(request):
    def stop(*_):
        raise Stopped

    previous = signal.signal(request.param, stop)
    yield lambda: signal.raise_signal(request.param)
    assert signal.signal(request.param, previous) is stop


@pytest.mark.parametrize("signals", [1, 2])
def test_one_signal_waits_for_the_work_and_a_second_does_not(interrupt, signals):
    done = []

    def work():
        with uninterrupted(), uninterrupted():
            for _ in range(signals):
                interrupt()
            done.append(True)

    with pytest.raises(Stopped):
        work()
    assert bool(done) == (signals == 1)


def test_work_in_another_thread_just_runs():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(uninterrupted()(lambda: 7)).result() == 7


@pytest.mark.slow
def test_a_signal_at_any_commit_of_a_models_record_leaves_no_run_open(workspace, interrupt):
    untuned = {"naive": {"epochs": 2, "penalty": 1, "offset_penalty": 1}}
    changes = {"methods": "naive", "seeds": 1, "settings": untuned}
    experiment = Experiment(**SMALL | changes, name="demo")
    splits = {0: split(confounded(), experiment.split, 0)}
    profile = experiment.task_definition.profile(splits[0].training)
    model = next(iter(experiment.train(splits, {0: profile}, silent)))

    def is_stopped_at(commit):
        tracker, commits = Tracker(experiment, workspace.folder), count()

        def on_commit(_):
            if next(commits) == commit:
                interrupt()

        event.listen(Engine, "commit", on_commit)
        try:
            tracker.log_training(model, splits)
        except Stopped:
            return True
        finally:
            event.remove(Engine, "commit", on_commit)
            tracker.end("Interrupted.")
        return False

    commits = next(commit for commit in count() if not is_stopped_at(commit))
    assert commits > 3
    children = workspace.runs(where="run_name = 'naive seed 0'")
    assert [run.info.status for run in children] == ["FINISHED"] * (commits + 1)
    assert not workspace.runs(where="status = 'RUNNING'")
