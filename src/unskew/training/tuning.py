"""Hyperparameter search by Optuna, with a fixed number of trials and a journal to resume from."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from unskew.errors import DataError, TrainingError
from unskew.files import check_writable
from unskew.progress import Progress, silent
from unskew.training.coordinate_search import Guess
from unskew.training.cpu import tuned_cpu
from unskew.training.workers import Workers

if TYPE_CHECKING:  # Optuna is slow to import, so the functions that need it import it
    from optuna import Study
    from optuna.distributions import BaseDistribution

_Values: TypeAlias = dict[str, float]
_LossFunction: TypeAlias = Callable[[_Values], float]
_Space: TypeAlias = "dict[str, BaseDistribution]"

# A setting is searched this many of its guess's steps either way.
_RANGE_IN_STEPS = 3
_JOURNAL_START = b'{"op_code"'


@dataclass(frozen=True)
class Tuning:
    """A search by the tree-structured Parzen estimator (Bergstra et al., NeurIPS 2011)."""

    trials: int
    journal: Path | None = None

    def search(
        self,
        name: str,
        guesses: Mapping[str, Guess],
        loss_of: _LossFunction,
        seed: int,
        workers: Workers | None = None,
        progress: Progress = silent,
    ) -> list[_Values]:
        """Return every trial's values and `loss`. The first trial is the guess.

        Trials in the journal are not rerun. With `workers`, trials go in rounds of one for each
        worker, proposed from the earlier rounds.
        """
        study = _open_study(name, self.journal)
        space = _search_space(guesses)

        round_size = 1
        remote_losses = []
        if workers:
            round_size = workers.count
            # The function holds the data, so it is sent to each worker only once.
            remote_losses = workers.map_remote(lambda _: loss_of, range(round_size))

        while len(study.trials) < self.trials:
            done = len(study.trials)
            numbers = range(done, min(done + round_size, self.trials))
            proposals = [_propose(study, guesses, space, seed, number) for number in numbers]
            if workers:
                progress("trial", done, self.trials)
                run = partial(_run_trial_on_worker, round_size)
                losses = workers.map(run, remote_losses[: len(proposals)], proposals)
            else:
                losses = [_run_trial(loss_of, values) for values in proposals]
            for values, loss in zip(proposals, losses, strict=True):
                _record_trial(study, space, values, loss)

        return [trial.params | {"loss": trial.values[0]} for trial in study.trials[: self.trials]]


def _create_study(**options: Any) -> "Study":
    """Call `optuna.create_study`, without the line that it logs."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(**options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _open_study(name: str, journal: Path | None) -> "Study":
    from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

    storage = None
    if journal:
        _prepare_journal(journal)
        # The default lock is a symbolic link, which Windows does not let a user make.
        lock = JournalFileOpenLock(str(journal))
        storage = JournalStorage(JournalFileBackend(str(journal), lock))
    return _create_study(storage=storage, study_name=name, load_if_exists=True)


def _prepare_journal(journal: Path) -> None:
    """Repair a journal, and refuse any other file, to which Optuna would append."""
    check_writable(journal)
    content = journal.read_bytes() if journal.is_file() else b""
    if journal.is_dir() or not _JOURNAL_START.startswith(content[: len(_JOURNAL_START)]):
        raise DataError(f"{journal} is not a tuning journal, so it is left as it is. Give another.")

    journal.parent.mkdir(parents=True, exist_ok=True)
    # A line that a crash cut short would spoil the next one.
    if content and not content.endswith(b"\n"):
        os.truncate(journal, content.rfind(b"\n") + 1)


def _search_space(guesses: Mapping[str, Guess]) -> _Space:
    from optuna.distributions import FloatDistribution

    space: _Space = {}
    for name, guess in guesses.items():
        ratio = guess.factor**_RANGE_IN_STEPS
        space[name] = FloatDistribution(guess.start / ratio, guess.start * ratio, log=True)
    return space


def _propose(
    study: "Study", guesses: Mapping[str, Guess], space: _Space, seed: int, number: int
) -> _Values:
    """Return the values of trial `number`."""
    import optuna

    if number == 0:
        return {name: guess.start for name, guess in guesses.items()}
    # A fresh sampler depends only on finished trials, so an interruption changes nothing.
    sampler = optuna.samplers.TPESampler(seed=(seed * 100_003 + number) % 2**32)
    scratch_study = _create_study(sampler=sampler)
    scratch_study.add_trials(study.trials)
    return scratch_study.ask(space).params


def _record_trial(
    study: "Study", space: _Space, values: _Values, loss: float | TrainingError
) -> None:
    """Add a trial. One that diverged gets twice the worst loss, unless it is the first."""
    from optuna.trial import create_trial

    if isinstance(loss, TrainingError):
        if not study.trials:
            raise loss
        loss = 2 * max(trial.values[0] for trial in study.trials)
    study.add_trial(create_trial(params=values, distributions=space, value=loss))


def _run_trial(loss_of: _LossFunction, values: _Values) -> float | TrainingError:
    try:
        return loss_of(values)
    except TrainingError as error:
        return error


def _run_trial_on_worker(
    n_workers: int, loss_of: _LossFunction, values: _Values
) -> float | TrainingError:
    """Run a trial on a share of the cores, in case all the workers are on one machine."""
    all_threads = torch.get_num_threads()
    torch.set_num_threads(max(1, all_threads // n_workers))
    try:
        with tuned_cpu():
            return _run_trial(loss_of, values)
    finally:
        torch.set_num_threads(all_threads)
