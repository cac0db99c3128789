"""A wider search than `climb`: Optuna, with a fixed number of trials and a journal to resume."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from unskew.errors import DataError, TrainingError
from unskew.files import check_writable
from unskew.training.search import Guess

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
        loss_of: Callable[[dict[str, float]], float],
        seed: int,
    ) -> list[dict[str, float]]:
        """Every trial's values and `loss`. The first is the guess; stored ones are not rerun."""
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
        while (done := len(stored.trials)) < self.trials:
            values = {key: guess.start for key, guess in guesses.items()}
            if done:
                # A proposal depends only on finished trials, so an interruption changes nothing.
                sampler = optuna.samplers.TPESampler(seed=(seed * 100_003 + done) % 2**32)
                adviser = optuna.create_study(sampler=sampler)
                adviser.add_trials(stored.trials)
                values = adviser.ask(space).params
            try:
                loss = loss_of(values)
            except TrainingError:
                if not done:
                    raise
                loss = 2 * max(trial.values[0] for trial in stored.trials)
            stored.add_trial(create_trial(params=values, distributions=space, value=loss))
        return [trial.params | {"loss": trial.values[0]} for trial in stored.trials[: self.trials]]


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
