"""Hyperparameter search by Optuna, with a fixed number of trials and a journal to resume from."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import torch

from unskew.errors import DataError, TrainingError
from unskew.files import check_writable
from unskew.progress import Progress, silent
from unskew.training.coordinate_search import Guess
from unskew.training.cpu import tuned_cpu
from unskew.training.workers import Workers

_Loss: TypeAlias = Callable[[dict[str, float]], float]
_REACH = 3
"""A setting is searched this many of its guess's steps either way."""


@dataclass(frozen=True)
class Tuning:
    trials: int
    journal: Path | None = None

    def search(
        self,
        name: str,
        guesses: Mapping[str, Guess],
        loss_of: _Loss,
        seed: int,
        workers: Workers | None = None,
        progress: Progress = silent,
    ) -> list[dict[str, float]]:
        """Every trial's values and `loss`. The first is the guess; stored ones are not rerun.

        With `workers`, trials go in rounds of one for each, proposed from the earlier rounds.
        """
        import optuna
        from optuna.distributions import BaseDistribution, FloatDistribution
        from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
        from optuna.trial import create_trial

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = None
        if self.journal:
            file = _opened(self.journal)
            # The usual lock is a symbolic link, which Windows does not let a user make.
            storage = JournalStorage(JournalFileBackend(file, JournalFileOpenLock(file)))
        stored = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
        space: dict[str, BaseDistribution] = {
            key: FloatDistribution(g.start / g.factor**_REACH, g.start * g.factor**_REACH, log=True)
            for key, g in guesses.items()
        }

        def proposed(number: int) -> dict[str, float]:
            """It depends only on finished trials, so an interruption changes nothing."""
            if not number:
                return {key: guess.start for key, guess in guesses.items()}
            sampler = optuna.samplers.TPESampler(seed=(seed * 100_003 + number) % 2**32)
            adviser = optuna.create_study(sampler=sampler)
            adviser.add_trials(stored.trials)
            return adviser.ask(space).params

        at_once = workers.count if workers else 1
        kept = workers.keep(lambda _: loss_of, range(at_once)) if workers else []
        while (done := len(stored.trials)) < self.trials:
            some = list(map(proposed, range(done, min(done + at_once, self.trials))))
            if workers:
                progress("trial", done, self.trials)
                losses = workers.map(partial(_on_a_worker, at_once), kept[: len(some)], some)
            else:
                losses = [_tried(loss_of, values) for values in some]
            for values, loss in zip(some, losses, strict=True):
                if isinstance(loss, TrainingError):
                    if not stored.trials:
                        raise loss
                    loss = 2 * max(trial.values[0] for trial in stored.trials)
                stored.add_trial(create_trial(params=values, distributions=space, value=loss))
        return [trial.params | {"loss": trial.values[0]} for trial in stored.trials[: self.trials]]


def _tried(loss_of: _Loss, values: dict[str, float]) -> float | TrainingError:
    try:
        return loss_of(values)
    except TrainingError as error:
        return error


def _on_a_worker(sharing: int, loss_of: _Loss, values: dict[str, float]) -> float | TrainingError:
    """It takes only its share of the cores, in case all the workers are on one machine."""
    allowed = torch.get_num_threads()
    torch.set_num_threads(max(1, allowed // sharing))
    try:
        with tuned_cpu():
            return _tried(loss_of, values)
    finally:
        torch.set_num_threads(allowed)


def _opened(journal: Path) -> str:
    """Optuna would append to any file, and a line that a crash cut short would spoil the next."""
    check_writable(journal)
    content = journal.read_bytes() if journal.is_file() else b""
    if journal.is_dir() or not b'{"op_code"'.startswith(content[:10]):
        raise DataError(f"{journal} is not a tuning journal, so it is left as it is. Give another.")
    journal.parent.mkdir(parents=True, exist_ok=True)
    if not content.endswith(b"\n") and content:
        os.truncate(journal, content.rfind(b"\n") + 1)
    return str(journal)
