"""Check new data before any model trains on it.

A gate cannot do this. It measures on the new rows, so it favours a model that learnt their faults.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.model import Model
from unskew.core.retrainable import AnyRetrainable, Fault
from unskew.retraining import label_checks, volume_checks
from unskew.retraining.snapshot import Changes, Snapshot
from unskew.stats.shift import Correlation, rank_correlation

_MOST_PERIODS = 16
_FEWEST_IN_A_PERIOD = 500
_FEWEST_IDS = 10
_FEWEST_IDS_IN_A_PERIOD = 50
"""New ids come in bursts, so a short period needs more of them to be suspect."""
_MOST_SCORED = 100_000
_ROWS_FOR_ANY_UNIT = 20
_TABLES = {"log": "the log", "random": "the random sample", "table": "the table"}


@dataclass(frozen=True, eq=False)
class Batch:
    """New rows that are checked together."""

    rows: pd.DataFrame
    subject: str
    fewest_ids: int = _FEWEST_IDS
    was_refused: bool = False


@dataclass(eq=False)
class Findings:
    """What the data checks found, and what the next retraining must remember of it."""

    faults: list[Fault] = field(default_factory=list)
    suspect_keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    """The keys of the rows of each batch that failed."""
    correlations: dict[str, Correlation] = field(default_factory=dict)
    """As in a snapshot, with today's rows included."""


class DataChecks:
    """Runs every check of inputs, labels and volume on each table's new rows."""

    def __init__(
        self, kind: AnyRetrainable, data: Any, champion: Model, snapshot: Snapshot
    ) -> None:
        self._kind = kind
        self._data = data
        self._champion = champion
        self._baseline_correlations = snapshot.correlations
        self._label_type = kind.label_type(data)

    def run(self, parts: dict[str, Changes], suspect_keys: np.ndarray) -> Findings:
        """Run the checks. `suspect_keys` mark rows refused earlier, which get their own check."""
        findings = Findings(correlations=dict(self._baseline_correlations))
        known_rows = pd.concat(part.now[~part.now["is_new"]] for part in parts.values())
        known = self._select(known_rows)
        for part, changes in parts.items():
            table = _TABLES[part]
            findings.faults += label_checks.relabelling_faults(changes, table, self._label_type)
            if len(changes.new) and len(changes.before):
                self._check_batches(part, changes, known, suspect_keys, findings)
            losses = list(volume_checks.loss_faults(changes, table))
            if losses:
                findings.faults += losses
            else:
                findings.faults += volume_checks.shortfall_faults(changes, table)
        return findings

    def _check_batches(
        self, part: str, changes: Changes, known: Any, suspect_keys: np.ndarray, findings: Findings
    ) -> None:
        """Report rows that were refused earlier, and the first other batch: the rest overlap it."""
        baseline = self._baseline_correlations.get(part)
        overall = self._correlation(changes.new)
        if overall and baseline:
            findings.correlations[part] = overall.pooled_with(baseline)
        elif overall:
            findings.correlations[part] = overall
        is_copy = volume_checks.mark_copies(changes)
        for batch in _batches(changes, _TABLES[part], suspect_keys):
            rows = batch.rows
            subject = batch.subject
            correlation = overall
            if len(rows) != len(changes.new):
                correlation = self._correlation(rows)
            faults = [
                *self._kind.input_faults(
                    self._champion, known, self._select(rows), subject, batch.fewest_ids
                ),
                *label_checks.rate_faults(changes, rows, subject, self._label_type),
                *label_checks.relation_faults(correlation, baseline, subject, self._label_type),
                *volume_checks.duplicate_faults(changes, is_copy, rows, subject),
            ]
            if faults:
                reported = {fault.check for fault in findings.faults}
                findings.faults += [fault for fault in faults if fault.check not in reported]
                findings.suspect_keys = np.append(findings.suspect_keys, rows["key"].to_numpy())
                if not batch.was_refused:
                    return

    def _correlation(self, rows: pd.DataFrame) -> Correlation | None:
        """Correlate the champion's scores with labels, capping each unit so that no bot decides."""
        sample = rows.sample(min(len(rows), _MOST_SCORED), random_state=0)
        by_unit = sample.groupby("unit")
        sample = sample[by_unit.cumcount() < max(_ROWS_FOR_ANY_UNIT, by_unit.size().median())]
        return rank_correlation(*self._kind.scored_labels(self._champion, self._select(sample)))

    def _select(self, rows: pd.DataFrame) -> Any:
        return self._kind.select(self._data, np.sort(rows.index))


def _batches(changes: Changes, table: str, suspect_keys: np.ndarray) -> Iterator[Batch]:
    """Yield all new rows, and the subsets in which one bad day could hide among sound ones."""
    new = changes.new
    suspects = new[new["key"].isin(suspect_keys)]
    if 0 < len(suspects) < len(new):
        subject = f"the {len(suspects):,} rows of {table} that were refused earlier"
        yield Batch(suspects, subject, was_refused=True)
    yield Batch(new, f"the {len(new):,} new rows of {table}")

    # Without times, a file's order may follow its labels or its ids.
    periods = min(len(new) // _FEWEST_IN_A_PERIOD, _MOST_PERIODS)
    if not changes.timed or periods < 2:
        return
    for positions in np.array_split(np.arange(len(new)), periods):
        subject = f"{table}'s new rows {positions[0] + 1:,} to {positions[-1] + 1:,} (by time)"
        times = new["time"].iloc[[positions[0], positions[-1]]]
        # Rows of one time stay together, for the same reason.
        yield Batch(new[new["time"].between(*times)], subject, _FEWEST_IDS_IN_A_PERIOD)
