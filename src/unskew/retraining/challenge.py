"""One retraining: check the data, judge a challenger, and fit the model to serve on every row."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unskew import __version__
from unskew.core.data import Dataset, Split
from unskew.core.model import Model, record_of
from unskew.core.retrainable import Fault
from unskew.core.search import Job
from unskew.core.search_memory import SearchMemory
from unskew.core.task import AnyCandidate
from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.progress import Progress, prefixed
from unskew.retraining import gate
from unskew.retraining.checks import DataChecks, Findings
from unskew.retraining.gate import Gate
from unskew.retraining.snapshot import Changes, Snapshot, changes_by_part, sort_by_time
from unskew.stats.estimate import FEWEST_USERS

_IF_DATA_IS_RIGHT = "If the data is right, pass --force."
_IF_METHOD_IS_WANTED = (
    "Until the method and its settings are changed back, the champion learns no new rows. "
    "To serve the challenger anyway, pass --force."
)
_IF_HARMED = "Look for a fault in the new rows. To serve the challenger anyway, pass --force."


@dataclass(frozen=True, eq=False)
class Champion:
    """The model in service, and the record of the rows that it learnt."""

    model: Model
    snapshot: Snapshot | None
    same_method: bool
    """Whether the experiment still asks for the method and the settings that made it."""
    forced: bool = False
    """Whether it was promoted over a refusal, and so may have learnt faulty rows."""


@dataclass(frozen=True, eq=False)
class Decision:
    """Whether to promote a new model, why, and what the checks and the gate measured."""

    passed: bool
    sentence: str
    gate: Gate | None = None
    findings: Findings = field(default_factory=Findings)
    drift: dict[str, float] | None = None
    new_rows: pd.Index = field(default_factory=lambda: pd.Index([]))
    """The positions of the rows that the champion has not learnt."""
    settings: dict[str, Any] | None = None
    """The settings of the model to serve, if they are chosen already."""
    parent: Model | None = None
    """The model that it inherits from: a challenger that passed, or else a sound champion."""


@dataclass(frozen=True, eq=False)
class _Inheritance:
    """What a fit takes over from an earlier model of the same method and settings."""

    memory: SearchMemory = field(default_factory=SearchMemory)
    start: Any = None


def candidate_of(experiment: Experiment) -> AnyCandidate:
    """Return the candidate to retrain: `retrain.method`, or else auto, or else the last method."""
    if experiment.retrain.method:
        return experiment.candidate(experiment.retrain.method)
    if "auto" in experiment.methods:
        return experiment.candidate("auto")
    return experiment.candidate(experiment.methods[-1])


class Challenge:
    """Decides whether a model trained on today's data should replace the champion, and fits it."""

    def __init__(self, experiment: Experiment, data: Dataset, progress: Progress) -> None:
        if experiment.sweep:
            raise ConfigError("A sweep cannot be retrained. Remove its `sweep` key.")
        self._experiment = experiment
        self._data = data
        self._progress = progress
        self._task = experiment.task_definition
        self._kind = self._task.retrainable()
        self._candidate = candidate_of(experiment)
        self._task.check(self._candidate, data)

    def data_digest(self) -> str:
        """Return a hash that changes with any row or feature."""
        return self._task.hold_out(self._data, 0).digest

    def decide(self, champion: Champion | None, suspect_keys: np.ndarray) -> Decision:
        """Check the new rows and then, if they pass, compare a challenger with the champion."""
        if champion is None:
            return Decision(True, "There is no champion to compare it with.")
        if mismatch := self._mismatch(champion.model):
            return Decision(False, f"{mismatch} To replace it, pass --force.")

        kind = self._kind
        model = champion.model
        rows = kind.rows(self._data, model)
        key_columns = kind.key_columns(self._data)
        snapshot = champion.snapshot
        is_exact = snapshot is not None and snapshot.key_columns == key_columns
        if snapshot is None or not is_exact:
            snapshot = Snapshot.of_earliest(rows, kind.rows_learnt(model), key_columns)
        changes = changes_by_part(snapshot, rows)
        rows = _with_new_rows_marked(changes)
        new_rows = rows.index[rows["is_new"]]
        findings = DataChecks(kind, self._data, model, snapshot).run(changes, suspect_keys)
        if not champion.same_method:
            findings.correlations.clear()  # they are the old method's

        settings = model.settings if champion.same_method else None
        if findings.faults:
            decision = Decision(False, _describe_faults(findings.faults), settings=settings)
        elif champion.same_method:
            parent = None
            if is_exact and self._is_sound_parent(champion):
                parent = model
            decision = self._judge_new_rows(model, snapshot, rows, is_exact, parent)
        else:
            decision = self._judge_new_method(model)
        drift = kind.drift(model, self._data, kind.select(self._data, np.sort(new_rows)))
        return replace(decision, findings=findings, drift=drift, new_rows=new_rows)

    def fit_on_all_rows(self, decision: Decision) -> tuple[Model, Snapshot]:
        """Fit the model to serve, and return it with the snapshot of its rows."""
        candidate = self._candidate
        if decision.settings is not None:
            candidate = candidate.with_fixed_settings(decision.settings)
        inheritance = self._inheritance(decision.parent, settled=True)
        model = self._fit(candidate, self._data, "all rows", inheritance)
        rows = self._kind.rows(self._data, model)
        rows = sort_by_time(rows.assign(is_new=rows.index.isin(decision.new_rows)))
        key_columns = self._kind.key_columns(self._data)
        return model, Snapshot(rows, key_columns, decision.findings.correlations)

    def _mismatch(self, champion: Model) -> str | None:
        if champion.task != self._task.name:
            return f"The champion is for another task: {champion.task}."
        then = self._kind.label_meaning(champion)
        now = self._kind.label_meaning(self._data)
        if then != now:
            return f"For the champion {then}, and in today's data {now}."
        return None

    def _is_sound_parent(self, champion: Champion) -> bool:
        """Whether the champion passed on its merits, and was fitted as a challenger now is."""
        record = record_of(champion.model)
        is_alike = record.written_by == __version__ and record.seed == self._experiment.seeds[0]
        return is_alike and not champion.forced

    def _inheritance(self, parent: Model | None, settled: bool = False) -> _Inheritance:
        if parent is None:
            return _Inheritance()
        memory = SearchMemory(record_of(parent).member_settings, settled)
        return _Inheritance(memory, self._kind.predictor(parent))

    def _judge_new_rows(
        self,
        champion: Model,
        snapshot: Snapshot,
        rows: pd.DataFrame,
        is_exact: bool,
        parent: Model | None,
    ) -> Decision:
        """Judge the champion's method and settings, retrained on fresher data."""
        experiment = self._experiment
        kind = self._kind
        candidate = self._candidate.with_fixed_settings(champion.settings)
        new = rows[rows["is_new"]]
        split: Split | None = None
        opponent = champion
        inheritance = self._inheritance(parent)
        if is_exact and new["judged"].any():
            split = gate.split_of_new_rows(experiment, kind, self._data, rows)
        elif new["unit"].nunique() >= FEWEST_USERS:
            # The champion may have learnt every row that could judge it, as when the log grows
            # and the random sample does not. So a refit on its rows, less the gate, stands in.
            split = gate.split_of_all_rows(experiment, self._data)
            inheritance = replace(inheritance, start=None)  # its weights know the gate's rows
            known = self._known_part(split, champion, snapshot)
            opponent = self._fit(candidate, known, "champion", inheritance)
        if split is None:
            sentence = (
                f"The {len(new):,} new rows pass the checks, and are too few to measure a gain on."
            )
            return Decision(True, sentence, settings=champion.settings, parent=parent)
        challenger = self._fit(candidate, kind.all_but_test(split), "challenger", inheritance)
        result = gate.judge(experiment, split, challenger, opponent, same_method=True)
        if not result.passed:
            sentence = f"{result.sentence} {_IF_HARMED}"
            return Decision(False, sentence, result, settings=champion.settings)
        return Decision(
            True, result.sentence, result, settings=champion.settings, parent=challenger
        )

    def _judge_new_method(self, champion: Model) -> Decision:
        """Both methods train on the same rows, so that fresher data cannot hide a worse method."""
        experiment = self._experiment
        incumbent = gate.candidate_behind(experiment, champion)
        if self._task.refusal(incumbent, self._data):
            sentence = (
                f"{incumbent.label} cannot train on today's data. To replace it, pass --force."
            )
            return Decision(False, sentence)
        split = gate.split_of_all_rows(experiment, self._data)
        training = self._kind.all_but_test(split)
        challenger = self._fit(self._candidate, training, "challenger")
        opponent = self._fit(incumbent, training, "champion")
        result = gate.judge(experiment, split, challenger, opponent, same_method=False)
        sentence = f"The method or its settings have changed. {result.sentence}"
        if not result.passed:
            sentence += f" {_IF_METHOD_IS_WANTED}"
            return Decision(False, sentence, result, settings=challenger.settings)
        return Decision(True, sentence, result, settings=challenger.settings, parent=challenger)

    def _known_part(self, split: Split, champion: Model, snapshot: Snapshot) -> Dataset:
        """Select the training rows that the champion learnt, or all of a table that has too few."""
        training = self._kind.all_but_test(split)
        positions = []
        for changes in changes_by_part(snapshot, self._kind.rows(training, champion)).values():
            known = changes.now[~changes.now["is_new"]]
            if len(known) < FEWEST_USERS:
                known = changes.now
            positions.append(known.index)
        return self._kind.select(training, np.sort(np.concatenate(positions)))

    def _fit(
        self,
        candidate: AnyCandidate,
        data: Dataset,
        step: str,
        inheritance: _Inheritance | None = None,
    ) -> Model:
        progress = prefixed(self._progress, step)
        job = Job.final(self._experiment.seeds[0], self._experiment.device, progress)
        if inheritance:
            job = replace(job, memory=inheritance.memory, start=inheritance.start)
        return self._task.fit_all(candidate, data, job)


def _describe_faults(faults: list[Fault]) -> str:
    remedies = dict.fromkeys(fault.remedy for fault in faults)
    return " ".join([*(fault.finding for fault in faults), *remedies, _IF_DATA_IS_RIGHT])


def _with_new_rows_marked(changes: dict[str, Changes]) -> pd.DataFrame:
    return pd.concat(part.now for part in changes.values() if len(part.now))
