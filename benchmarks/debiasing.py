"""Time for DR and Res-DR to come as near to the best validation loss as a minibatch trainer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks import minibatch
from benchmarks.measure import Row, now
from unskew.core.method import Method
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.kinds.tasks import TASKS
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import split
from unskew.logs.methods.problem import LogProblem
from unskew.logs.simulators.confounded import Simulation, simulate
from unskew.training.cpu import tuned_cpu
from unskew.training.loop import Schedule, train

LIKE_YAHOO = Simulation(
    users=15_400, items=1_000, density=311_704 / 15_400_000, confounding=1, random_rows=54_000
)
# 5% of the random rows train, as usual. Many validate, so that the race is not won by noise.
SHARES = SplitConfig(validation=0.5, test=0.45)
BASELINE_RATES = 0.001, 0.003, 0.01, 0.03
PATIENCE, MOST_EPOCHS = 5, 60
OUR_EPOCHS = 10, 15, 20, 30, 45, 60, 90
NEARLY = 1.005
"""A race to the very best loss would time the baseline's last slow epochs, which gain nothing."""


def time_to_best_loss(device: torch.device) -> Iterator[Row]:
    training = split(simulate(LIKE_YAHOO), SHARES, seed=0).training
    profile = LogProfile.of(training.log)
    problem = LogProblem(training.log, training.random, training.validation, profile, 0, device)
    torch.optim.Adam([torch.zeros(1)])  # its slow first import is not the baseline's fault
    task = TASKS["debiasing"]
    for method in map(task.method, ("dr", "res-dr")):
        # Both sides get the settings that validation picks, and race on the uncalibrated loss.
        model = task.fit(method.candidate({"calibrate": False}), training, profile, Job(0, device))
        settings = method.candidate(model.settings).settings
        with tuned_cpu():
            theirs = [
                p for rate in BASELINE_RATES for p in _baseline(method, problem, settings, rate)
            ]
            ours = [_ours(method, problem, settings, epochs) for epochs in OUR_EPOCHS]
        best = min(loss for _, loss in theirs)
        slow, fast = _first(theirs, NEARLY * best), _first(ours, NEARLY * best)
        yield (
            f"`{method.name}` against a minibatch trainer, to equal accuracy, at Yahoo! R3's size",
            f"{slow / fast:.0f}× sooner" if np.isfinite(fast) else "not reached",
            f"The trainer's best log loss is {best:.4f}, and the default {settings.epochs} epochs "
            f"end at {ours[OUR_EPOCHS.index(settings.epochs)][1]:.4f}",
        )


def _first(points: list[tuple[float, float]], target: float) -> float:
    return min((elapsed for elapsed, loss in points if loss <= target), default=np.inf)


def _baseline(
    method: Method, problem: LogProblem, settings: Schedule, rate: float
) -> list[tuple[float, float]]:
    """Seconds and validation loss after each epoch, until the loss stalls."""
    started, points = now(), []
    for validate in minibatch.epochs(method.name, problem, settings, rate):
        loss = validate()
        points.append((now() - started, loss))
        since_best = len(points) - 1 - np.argmin([loss for _, loss in points])
        if since_best >= PATIENCE or len(points) == MOST_EPOCHS:
            break
    return points


def _ours(
    method: Method, problem: LogProblem, settings: Schedule, epochs: int
) -> tuple[float, float]:
    """A whole schedule, set-up included. Only its last loss counts, never a lucky earlier one."""
    started, settings = now(), settings.model_copy(update={"epochs": epochs})
    learner = method.learner(problem, settings)
    fresh = learner.set_up(settings)
    validate = partial(fresh.validation_loss, learner.validation)
    history = train(fresh.network, fresh.steps, settings, validate)
    return now() - started, history.curves["validation"][-1]
