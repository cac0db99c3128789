"""Put a validation's verdict and findings in the outcome's terms."""

from collections.abc import Mapping, Sequence

from unskew.results.validation import VERSIONS, ValidationOutcome
from unskew.stats.estimate import Table
from unskew.stats.metrics import Metric
from unskew.stats.wording import first_few, quoted, side_by_side
from unskew.tables.validation.verdict import Evidence, shortage

_MOST_NAMED = 5
_HEADLINES: dict[ValidationOutcome, str] = {
    "use": "Use the model here as it is.",
    "recalibrate": "Recalibrate the model before you use it here.",
    "refit": "Refit the model on this site's rows.",
    "do not use": "Do not use the model here.",
    "convert": "Do not use the model on this file as it is.",
    "cannot tell": "These rows cannot tell whether the model can be used here.",
}


def answer(
    outcome: ValidationOutcome,
    evidence: Evidence,
    metric: Metric,
    metrics: Table,
    other_units: Mapping[str, str],
) -> list[str]:
    """Return the verdict, and its reason."""
    if outcome == "convert":
        reason = (
            f"Some values look like other units or codes: "
            f"{'; '.join(list(other_units.values())[:_MOST_NAMED])}. Convert them, name a gap's "
            "code with --missing, or give --force if they are right. The next command tries the "
            "model without them."
        )
    elif outcome == "refit":
        reason = _about_a_refit(metric, metrics)
    elif outcome == "do not use":
        reason = "It ranks these cases little better than chance, and no refit was clearly better."
    elif outcome == "cannot tell":
        reason = _why_unclear(evidence)
    else:
        fit = _level_in_words(evidence) if outcome == "use" else _errors_in_words(evidence)
        refit = "A refit shows no gain that is both clear and useful."
        if evidence.refit_is_better:
            refit = (
                "It tells cases apart as well as it did at home, but not as well as a refit. "
                + _about_a_refit(metric, metrics)
            )
        reason = f"It {fit}. {refit}"
    return [_HEADLINES[outcome], reason]


def discrimination(
    evidence: Evidence, metric: Metric, metrics: Table, at_home: Mapping[str, float]
) -> list[str]:
    """Set the main metric beside the model's own."""
    here = metrics["as_is"][metric.name]
    sentence = f"{metric.title} is {quoted(here)} here"
    if metric.name in at_home:
        _, there = side_by_side(here.value, at_home[metric.name])
        sentences = [f"{sentence}, and was {there} on the model's own validation rows."]
    else:
        sentences = [f"{sentence}. The model stores no validation figure of its own."]
    if not evidence.is_share:
        sentences.append(f"Prediction and outcome correlate by {quoted(evidence.ranking)}.")
    return sentences


def calibration(evidence: Evidence) -> list[str]:
    """Give the level and the slope."""
    level = evidence.level
    sentences = [f"The model {_level_in_words(evidence)}."]
    if level.ratio:
        sentences.append(f"Observed over expected is {quoted(level.ratio)}.")
    if evidence.slope:
        sentences.append(f"The calibration slope is {quoted(evidence.slope)}, where 1 is right.")
    return sentences


def decisions(helps_between: Sequence[tuple[float, float]], version: str) -> list[str]:
    """Say at which thresholds acting on one version of the model is worth it."""
    subject = f"{VERSIONS[version]}, it"
    if not helps_between:
        return [f"{subject} has no range of risk thresholds in which it clearly helps."]
    ranges = [f"from {100 * low:.3g}% to {100 * high:.3g}%" for low, high in helps_between]
    return [
        f"{subject} beats treating all and treating none at risk thresholds {first_few(ranges, 3)}."
    ]


def _about_a_refit(metric: Metric, metrics: Table) -> str:
    refitted, ours = side_by_side(
        metrics["refitted"][metric.name].value, metrics["recalibrated"][metric.name].value
    )
    return (
        f"In cross-validation on these rows, a quick new model's {metric.title} is {refitted}. "
        f"This one's is {ours}, even once it is recalibrated."
    )


def _level_in_words(evidence: Evidence) -> str:
    level = evidence.level
    predicted, observed = side_by_side(level.predicted, level.observed.value, evidence.is_share)
    subject = evidence.rows.layout.prediction(level.name)
    return f"puts the {subject} at {predicted}, where {observed} is observed"


def _errors_in_words(evidence: Evidence) -> str:
    errors = []
    if evidence.level_finding == "off":
        errors.append(_level_in_words(evidence))
    if evidence.slope and evidence.slope_finding == "off":
        degree = "too extreme" if evidence.slope.value < 1 else "too timid"
        errors.append(f"makes predictions that are {degree}")
    return ", and it ".join(errors)


def _why_unclear(evidence: Evidence) -> str:
    advice = "A validation needs about 100 cases of the rarer outcome, and often more."
    if not evidence.is_share:
        advice = "A validation needs several hundred cases."
    groups = evidence.rows.rows["group"]
    if groups.nunique() < len(groups):
        advice += f" These {len(groups):,} rows are of {groups.nunique():,} independent cases."
    if lack := shortage(evidence.rows):
        return f"They hold {lack}. {advice}"
    if evidence.ranking.low <= evidence.chance:
        return f"It may rank these cases no better than chance. {advice}"
    return f"No error of calibration is clear, but one that matters is not ruled out. {advice}"
