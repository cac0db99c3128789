"""Describe an analysis for a population, in sentences that a paper could quote."""

from unskew.tables.formulas.formula import Formula
from unskew.tables.population.correction import Draw
from unskew.tables.population.samples import Sample
from unskew.tables.population.weighting import Weighting

_KINDS = {
    "frame": "a frame of {rows:,} cases, which is taken as exact",
    "cells": "a table of {rows:,} cells, which is taken as exact",
    "margins": "a table of margins, which is taken as exact",
    "sample": "a reference sample of {rows:,} rows",
    "random sample": "the random sample",
}


def describe(draw: Draw, formula: Formula) -> list[str]:
    reference = draw.plan.reference
    samples = reference.samples
    sentences = [describe_weights(draw), *samples.notes]
    if draw.is_modelled(formula):
        sentences.append(
            "The weighted estimates are doubly robust: an outcome model on the same terms is "
            "averaged over the population, and its weighted residuals are added."
        )
    else:
        sentences.append("The terms are fitted under those weights, with no outcome model.")
    if samples.random is None:
        sentences.append(
            "It is assumed that those columns explain who is in the table, as far as the outcome "
            "is concerned."
        )
    else:
        sentences.append(_describe_correction(draw, formula, samples.random))

    drawn = {"the table": samples.table, "the random sample": samples.random}
    if reference.kind == "sample":
        drawn["the reference sample"] = samples.population
    designs = [name + _design(sample) for name, sample in drawn.items() if sample is not None]
    sentences.append(
        "Standard errors allow for the fitted weights, and for the drawing of "
        f"{' and of '.join(designs)}, with no finite-population correction."
    )
    if reference.count > 1:
        sentences.append(f"The gaps in the other files were imputed {reference.count} times.")
    return sentences


def describe_weights(draw: Draw) -> str:
    reference = draw.plan.reference
    weighting = draw.plan.weighting
    samples = reference.samples
    names = ", ".join(samples.table.study.names[column] for column in samples.columns)
    population = _KINDS[reference.kind].format(rows=len(samples.population.study))
    if weighting.failure:
        return f"The rows were not weighted. The population is {population}, with {names}."
    sentence = f"The rows were raked to {population}, on {names}."
    if further := [term.name for term in weighting.basis.further]:
        sentence += f" These still differed, and were balanced too: {'; '.join(further)}."
    return sentence


def describe_random(draw: Draw, random: Sample) -> str:
    rows = f"{len(random.study):,} random rows"
    rate = draw.plan.response_rate
    if rate is None:
        return f"The {rows} are taken as drawn from the whole population."
    return (
        f"The {rows} are taken as a follow-up of the {1 - rate:.0%} of the population that "
        "the table lacks."
    )


def _describe_correction(draw: Draw, formula: Formula, random: Sample) -> str:
    sentence = describe_random(draw, random)
    if draw.plan.reference.kind == "random sample":
        return f"{sentence} With no population to average over, the corrected estimates are theirs."
    if not draw.is_modelled(formula):
        return f"{sentence} The corrected terms are fitted to them directly."
    return (
        f"{sentence} For the corrected estimates their outcomes are regressed on the table's "
        "prediction, which is then averaged over the population. That assumes nothing about who "
        "is in the table."
    )


def _design(sample: Sample) -> str:
    study = sample.study
    parts = []
    if study.weights is not None:
        parts.append("weighted")
    if study.strata is not None:
        parts.append(f"{study.strata.max() + 1:,} strata")
    if study.groups is not None:
        parts.append(f"{study.groups.max() + 1:,} clusters")
    if not parts:
        return ""
    return f" ({', '.join(parts)})"


def cautions(weighting: Weighting, outcome_range: float) -> list[str]:
    """Bound what the rare parts that the table lacks could do, or say why nothing was weighted."""
    if weighting.failure:
        return [
            f"{weighting.failure} The bias that the columns explain is therefore an outcome "
            "model's extrapolation. The corrected estimates do not rest on it."
        ]
    if not weighting.unreached:
        return []
    share = sum(part.share for part in weighting.unreached)
    names = " or ".join(part.description for part in weighting.unreached[:3])
    if len(weighting.unreached) > 3:
        names += " or another rare category"
    return [
        f"The table has no row with {names}, which is up to {share:.2%} of the population. "
        "Whatever their outcomes within the observed range, the weighted mean moves by at most "
        f"{share * outcome_range:.2g}."
    ]
