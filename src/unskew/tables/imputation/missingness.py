"""Describe a table's missing-data patterns, and the variables that predict missingness."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from unskew.tables.data.study import Study
from unskew.tables.imputation import skips
from unskew.tables.imputation.associations import centre, numeric_features, subsample
from unskew.tables.imputation.skips import SuspectedSkip

_MAX_PATTERNS = 8
_MAX_COLUMNS = 200
_MAX_PREDICTORS = 3
_MAX_CONTRASTS = 8
_MAX_NAMES_IN_PATTERN = 5
_MIN_GROUP_SIZE = 10
"""Smaller groups are not compared, so that no mean describes one person."""
_MIN_STANDARDISED_DIFFERENCE = 0.1
"""The conventional bound below which two groups count as balanced."""
_FAMILYWISE_ALPHA = 0.05


@dataclass(frozen=True)
class Contrast:
    """One variable's mean in the rows that lack a value, and in the rows that have it."""

    variable: str
    lacking: float
    having: float
    difference: float
    """The standardised mean difference."""

    @property
    def means(self) -> list[str]:
        """Both means, with enough decimals to tell them apart."""
        decimals = max(0, 1 - int(np.floor(np.log10(abs(self.lacking - self.having)))))
        # Adding zero turns -0.0 into 0.0.
        return [
            f"{round(mean, decimals) + 0:,.{decimals}f}" for mean in (self.lacking, self.having)
        ]

    def __str__(self) -> str:
        return f"{self.variable} averages {' against '.join(self.means)}"


@dataclass(frozen=True)
class IncompleteColumn:
    """A column with missing values."""

    name: str
    gaps: int
    """The number of missing values."""
    predictors: list[Contrast]
    """The variables that differ most clearly where it is missing."""


@dataclass(frozen=True)
class MissingPattern:
    """A set of columns that are missing together, and the number of rows that lack just those."""

    columns: list[str]
    rows: int

    def __str__(self) -> str:
        names = ", ".join(self.columns[:_MAX_NAMES_IN_PATTERN])
        n_unnamed = len(self.columns) - _MAX_NAMES_IN_PATTERN
        if n_unnamed > 0:
            return f"{names} and {n_unnamed} more"
        return names


@dataclass(frozen=True)
class MissingnessSummary:
    """A summary of a table's missing values."""

    rows: int
    complete_rows: int
    patterns: list[MissingPattern]
    """The commonest patterns."""
    columns: list[IncompleteColumn]
    """The incomplete columns, with the most missing values first."""
    incomplete_rows_differ: list[Contrast]
    """The variables that differ most clearly between incomplete and complete rows."""
    skipped: list[SuspectedSkip]

    @property
    def sentences(self) -> list[str]:
        """The main findings: how many rows are incomplete, and how they differ."""
        sentences = [f"{self.rows - self.complete_rows:,} of {self.rows:,} rows have a gap."]
        if self.incomplete_rows_differ:
            differences = "; ".join(str(contrast) for contrast in self.incomplete_rows_differ[:3])
            sentences.append(
                f"They differ from the complete rows ({differences}), so an analysis of complete "
                "rows alone describes another population."
            )
        return sentences

    @property
    def lines(self) -> list[str]:
        """The summary as lines for a terminal."""
        lines = [" ".join(self.sentences), "The commonest patterns:"]
        for pattern in self.patterns[:5]:
            lines.append(f"{pattern.rows:>12,} rows lack {pattern}")

        predictable = [column for column in self.columns if column.predictors]
        if predictable:
            lines.append("What predicts being missing:")
        for column in predictable[:8]:
            lines.append(f"  Where {column.name} is missing, {column.predictors[0]}.")
        return lines + [skip.sentence for skip in self.skipped]


def describe(study: Study) -> MissingnessSummary | None:
    """Summarise the missing values, or return None if there are none."""
    # Wholly empty columns are ignored, or no row would count as complete.
    is_empty = np.isnan(study.values).all(1)
    if is_empty.any():
        study = replace(study, values=np.where(is_empty[:, None], 0, study.values))
    n_missing = study.gaps.sum(1)
    if not n_missing.any():
        return None

    n_columns = min(_MAX_COLUMNS, np.count_nonzero(n_missing))
    columns = np.argsort(-n_missing, kind="stable")[:n_columns]
    sample = subsample(study)
    indicators = np.r_[[sample.gaps.any(0)], sample.gaps[columns]]
    overall, *by_column = _significant_contrasts(sample, indicators)

    return MissingnessSummary(
        rows=len(study),
        complete_rows=int(np.sum(~study.gaps.any(0))),
        patterns=_commonest_patterns(study),
        columns=[
            IncompleteColumn(
                name=study.names[column],
                gaps=int(n_missing[column]),
                predictors=contrasts[:_MAX_PREDICTORS],
            )
            for column, contrasts in zip(columns, by_column, strict=True)
        ],
        incomplete_rows_differ=overall,
        skipped=list(skips.detect_skips(study)),
    )


def _commonest_patterns(study: Study) -> list[MissingPattern]:
    is_incomplete = study.gaps.any(0)
    # Each row's pattern is packed into one string of bytes, which np.unique sorts quickly.
    packed = np.ascontiguousarray(np.packbits(study.gaps[:, is_incomplete], 0).T)
    distinct, counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)

    patterns = []
    for index in np.argsort(-counts, kind="stable")[:_MAX_PATTERNS]:
        is_missing = np.unpackbits(np.frombuffer(distinct[index], np.uint8))
        names = [study.names[column] for column in np.flatnonzero(is_missing)]
        patterns.append(MissingPattern(names, int(counts[index])))
    return patterns


def _significant_contrasts(study: Study, indicators: np.ndarray) -> list[list[Contrast]]:
    """For each missingness indicator, list the variables that differ by it, the clearest first.

    `indicators` is indicators × rows. The tests are z-tests with a Bonferroni correction.
    """
    features = numeric_features(study)
    observed = ~np.isnan(features.values)
    deviations = centre(features.values)
    n_observed = observed.sum(1)
    means = np.nansum(features.values, 1) / n_observed.clip(1)
    sds = np.sqrt((deviations**2).sum(1) / n_observed.clip(1))

    # From here on, arrays are indicators × features.
    indicators = indicators.astype(float)
    n_lacking = indicators @ observed.T
    n_having = n_observed - n_lacking
    # A feature's deviations sum to zero, so one group's sum gives the other's.
    sums = indicators @ deviations.T
    mean_lacking = means + sums / n_lacking.clip(1)
    mean_having = means - sums / n_having.clip(1)
    differences = (mean_lacking - mean_having) / (sds + 1e-300)
    z_scores = np.abs(differences) * np.sqrt(n_lacking * n_having / n_observed.clip(1))

    is_tested = np.minimum(n_lacking, n_having) >= _MIN_GROUP_SIZE
    critical_z = ndtri(1 - _FAMILYWISE_ALPHA / 2 / max(is_tested.sum(), 1))
    is_large = np.abs(differences) >= _MIN_STANDARDISED_DIFFERENCE
    is_reported = is_tested & (z_scores > critical_z) & is_large

    contrasts = []
    for index in range(len(indicators)):
        clearest = np.argsort(-z_scores[index] * is_reported[index])[:_MAX_CONTRASTS]
        contrasts.append(
            [
                Contrast(
                    variable=features.names[feature],
                    lacking=float(mean_lacking[index, feature]),
                    having=float(mean_having[index, feature]),
                    difference=float(differences[index, feature]),
                )
                for feature in clearest
                if is_reported[index, feature]
            ]
        )
    return contrasts
