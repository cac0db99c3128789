"""Where a table's gaps are, and which rows have them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from unskew.tables.data.study import Study
from unskew.tables.imputation import skips
from unskew.tables.imputation.associations import as_numbers, centred, sampled
from unskew.tables.imputation.skips import Skipped

_MOST_PATTERNS, _MOST_COLUMNS, _MOST_PREDICTORS, _MOST_DIFFERENCES = 8, 200, 3, 8
_FEWEST_ROWS = 10
"""So that no mean describes one person."""
_NOTABLE = 0.1
"""In standard deviations. It is the usual bound for calling two groups balanced."""
_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Contrast:
    """One variable's mean in the rows that lack something, and in those that have it."""

    variable: str
    lacking: float
    having: float
    difference: float
    """In standard deviations."""

    @property
    def means(self) -> list[str]:
        """Both, with enough decimals to tell them apart."""
        decimals = max(0, 1 - int(np.floor(np.log10(abs(self.lacking - self.having)))))
        return [
            f"{round(mean, decimals) + 0:,.{decimals}f}" for mean in (self.lacking, self.having)
        ]

    def __str__(self) -> str:
        return f"{self.variable} averages {' against '.join(self.means)}"


@dataclass(frozen=True)
class GappyColumn:
    name: str
    gaps: int
    predictors: list[Contrast]
    """The variables that differ most clearly where it is missing."""


@dataclass(frozen=True)
class GapPattern:
    columns: list[str]
    """Those that are missing together."""
    rows: int

    def __str__(self) -> str:
        more = f" and {len(self.columns) - 5} more" * (len(self.columns) > 5)
        return ", ".join(self.columns[:5]) + more


@dataclass(frozen=True)
class Gaps:
    rows: int
    complete_rows: int
    patterns: list[GapPattern]
    """The commonest."""
    columns: list[GappyColumn]
    """Those with the most gaps first."""
    incomplete_rows_differ: list[Contrast]
    skipped: list[Skipped]

    @property
    def sentences(self) -> list[str]:
        """The findings that matter most."""
        found = [f"{self.rows - self.complete_rows:,} of {self.rows:,} rows have a gap."]
        if differences := "; ".join(map(str, self.incomplete_rows_differ[:3])):
            found.append(
                f"They differ from the complete rows ({differences}), so an analysis of complete "
                "rows alone describes another population."
            )
        return found

    @property
    def lines(self) -> list[str]:
        """For a terminal."""
        lines = [" ".join(self.sentences), "The commonest patterns:"]
        lines += [f"{pattern.rows:>12,} rows lack {pattern}" for pattern in self.patterns[:5]]
        predicted = [column for column in self.columns if column.predictors][:8]
        lines += ["What predicts being missing:"] * bool(predicted)
        lines += [f"  Where {c.name} is missing, {c.predictors[0]}." for c in predicted]
        return lines + [skipped.sentence for skipped in self.skipped]


def describe(study: Study) -> Gaps | None:
    """None if there are no gaps. It omits empty columns, and differences within chance."""
    if (empty := np.isnan(study.values).all(1)).any():  # or no row would count as complete
        study = replace(study, values=np.where(empty[:, None], 0, study.values))
    counts, incomplete = study.gaps.sum(1), study.gaps.any(0)
    if not counts.any():
        return None
    packed = np.ascontiguousarray(np.packbits(study.gaps[:, incomplete], 0).T)
    kinds, sizes = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)
    patterns = [
        GapPattern([study.names[column] for column in np.flatnonzero(bits)], int(sizes[at]))
        for at in np.argsort(-sizes, kind="stable")[:_MOST_PATTERNS]
        for bits in [np.unpackbits(np.frombuffer(kinds[at], np.uint8))]
    ]
    gappy = np.argsort(-counts, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(counts))]
    sample = sampled(study)
    overall, *by_column = _contrasts(sample, np.r_[[sample.gaps.any(0)], sample.gaps[gappy]])
    return Gaps(
        rows=len(study),
        complete_rows=int(np.sum(~incomplete)),
        patterns=patterns,
        columns=[
            GappyColumn(study.names[column], int(counts[column]), found[:_MOST_PREDICTORS])
            for column, found in zip(gappy, by_column, strict=True)
        ],
        incomplete_rows_differ=overall,
        skipped=list(skips.found(study)),
    )


def _contrasts(study: Study, lacking: np.ndarray) -> list[list[Contrast]]:
    """For each mask of rows, the variables that differ most clearly between it and the rest."""
    values, _, names = as_numbers(study)
    known, deviations, lacking = ~np.isnan(values), centred(values), lacking.astype(float)
    everyone, inside = known.sum(1), lacking @ known.T
    outside, sums = everyone - inside, lacking @ deviations.T
    means = np.nansum(values, 1) / everyone.clip(1)
    within, without = means + sums / inside.clip(1), means - sums / outside.clip(1)
    differences = (within - without) / (np.sqrt((deviations**2).sum(1) / everyone.clip(1)) + 1e-300)
    scores = np.abs(differences) * np.sqrt(inside * outside / everyone.clip(1))
    enough = np.minimum(inside, outside) >= _FEWEST_ROWS
    beyond_chance = scores > ndtri(1 - _FALSE_ALARMS / 2 / max(enough.sum(), 1))
    clear = enough & beyond_chance & (np.abs(differences) >= _NOTABLE)
    return [
        [
            Contrast(names[at], *(float(each[mask, at]) for each in (within, without, differences)))
            for at in np.argsort(-scores[mask] * clear[mask])[:_MOST_DIFFERENCES]
            if clear[mask, at]
        ]
        for mask in range(len(lacking))
    ]
