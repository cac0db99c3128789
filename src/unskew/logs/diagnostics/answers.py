"""What a comparison on a log opens with: whether the log misleads, and what the model gains."""

from dataclasses import dataclass, field

import pandas as pd

from unskew.core.comparison import score_column
from unskew.core.diagnostics import Diagnostics, Run
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogSplit
from unskew.logs.diagnostics.selection import SelectionBias
from unskew.logs.model import Recommender
from unskew.logs.plan import Question
from unskew.stats.estimate import FEWEST_USERS

_LOG_ALONE = "naive"
_TOP_SHARE = 0.1
"""Where test rows cannot be ranked by user, a model's picks are this share of each slot's."""


@dataclass(frozen=True, kw_only=True)
class LogDiagnostics(Diagnostics):
    """The findings that every log has. `LogTask.diagnose` fills in the sentences."""

    bias: list[str] = field(default_factory=list)
    payoff: list[str] = field(default_factory=list)
    selection: SelectionBias | None = None

    @property
    def problems(self) -> list[str]:
        return self.bias

    @property
    def outcomes(self) -> list[str]:
        return self.payoff


def describe_bias(run: Run[LogSplit, Recommender], selection: SelectionBias | None) -> str:
    """Say whether the log misleads a model that learns from it alone."""
    if selection is None:
        return _describe_unmeasured_bias(run.split)

    if run.split.test.positive:
        logged = f"Of its rows {selection.logged:.1%} are positive"
        rates = f"{logged}, against {selection.random:.1%} of pairs that were shown at random."
    else:
        logged = f"In it {_label_of(run.split)} averages {selection.logged:.3g}"
        rates = f"{logged}, against {selection.random:.3g} for pairs that were shown at random."
    if selection.is_inconclusive:
        rows = len(run.split.random_rows or ())
        return f"The {rows:,} random rows are too few to tell whether the log misleads. {rates}"
    if not selection.biased:
        return f"No clear bias shows in the log's level. {rates}"

    test = _test_rows(run)
    uncorrected = test.get(score_column(_LOG_ALONE, "uncalibrated"))
    if uncorrected is not None:
        effect = f"A model of the log alone expects {uncorrected.mean():.1%} there."
    elif selection.gap.value > 0:
        effect = "A model of the log alone will be too hopeful."
    else:
        effect = "A model of the log alone will be too gloomy."
    return f"The log misleads. {rates} {effect}"


def describe_payoff(run: Run[LogSplit, Recommender]) -> list[str]:
    """Set the chosen model beside its rival, in ratings, hits or positives."""
    comparison = run.comparison
    labels = list(dict.fromkeys([comparison.chosen, *comparison.featured]))
    question = Question.of(run.split)

    if next(iter(comparison.metrics[comparison.chosen].values())).n < FEWEST_USERS:
        return []  # the verdict says that so few users show nothing

    if not question.binary:
        errors = {label: f"{comparison.metrics[label]['rmse'].value:.3g}" for label in labels}
        return [f"It typically misses {_label_of(run.split)} by {_beside(errors)} (RMSE)."]

    if question.judged_by_lists:
        return _describe_hits(run, labels)

    if _LOG_ALONE in comparison.metrics and _LOG_ALONE not in labels:
        labels.append(_LOG_ALONE)
    return [_describe_first_picks(_test_rows(run), labels, by_user=not question.per_request)]


def describe_drift(run: Run[LogSplit, Recommender], diagnostics: Diagnostics) -> list[str]:
    """Say what the sparsity audit found in the chosen model, if that was flagged."""
    audit = diagnostics.audits.get(run.comparison.chosen)
    if audit is None or not audit.flagged:
        return []
    return [
        "It has sparsity bias, so it is less right where ratings are few. With three quarters of "
        f"them hidden at random, {audit.effect_in_words('the mean prediction', as_share=False)}."
    ]


def _describe_unmeasured_bias(split: LogSplit) -> str:
    if not split.random_rows:
        return (
            "Whether the log misleads cannot be told. It holds only what was shown or chosen, and "
            "no sample of pairs that were shown at random (`--random`) stands beside it."
        )
    if split.training.context.kind is Feedback.POSITIVES:
        return "The log holds only positives, so only the random rows show what users pass over."
    return "The log holds only what was shown or chosen, so the random rows judge the methods."


def _describe_hits(run: Run[LogSplit, Recommender], labels: list[str]) -> list[str]:
    metrics = run.comparison.metrics
    if any("catalogue_recall_10" not in metrics[label] for label in labels):
        return []
    recalls = {label: f"{metrics[label]['catalogue_recall_10'].value:.1%}" for label in labels}
    sentence = f"Of an average user's held-out positives, its top 10 holds {_beside(recalls)}."
    if run.design.split.by == "random" and "time" in run.split.test.extras:
        sentence += (
            " They were held out at random, so models saw later ones. What users pick next is "
            "harder: see `--split last`."
        )
    return [sentence]


def _describe_first_picks(test: pd.DataFrame, labels: list[str], by_user: bool) -> str:
    """Say how often the rows that a model scores highest are positive."""
    cases = [test["seed"], test["unit"]]
    has_choice = test.groupby(cases, observed=True)["target"].transform("size") > 1
    if by_user and test["unit"][has_choice].nunique() >= FEWEST_USERS:
        test = test[has_choice]
        groups = ["seed", "unit"]
        top_share = 0.0
        subject = "Of a user's test items, the one that it ranks first is positive"
    else:
        groups = [column for column in ("seed", "position") if column in test]
        top_share = _TOP_SHARE
        subject = "The tenth of the test rows that it scores highest are positive"

    def rate(rows: pd.DataFrame) -> float:
        return rows.groupby(groups, observed=True)["target"].mean().mean()

    rates = {}
    for label in labels:
        scores = test.groupby(groups, observed=True)[score_column(label)]
        # Tied rows share the top, as they would if ties were broken at random.
        rows_above = scores.rank(method="min", ascending=False) - 1
        rates[label] = f"{rate(test[rows_above <= top_share * scores.transform('size')]):.0%}"
    return f"{subject} {_beside(rates, ' of the time')}. Chance gives {rate(test):.0%}."


def _label_of(split: LogSplit) -> str:
    column = (split.training.context.columns or {}).get("label")
    if isinstance(column, str):
        return repr(column)
    return "the rating"


def _test_rows(run: Run[LogSplit, Recommender]) -> pd.DataFrame:
    return run.predictions[run.predictions["part"] == "test"].reset_index(drop=True)


def _beside(figures: dict[str, str], unit: str = "") -> str:
    """Give the first method's figure, and then the others' by name."""
    (_, own), *others = figures.items()
    if not others:
        return f"{own}{unit}"
    rivals = " and ".join(f"{figure} for {label}" for label, figure in others)
    return f"{own}{unit}, against {rivals}"
