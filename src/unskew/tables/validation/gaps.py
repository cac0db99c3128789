"""Compare a site's gaps and values with those that a model was trained on."""

import numpy as np
import pandas as pd

from unskew.io.schema import UNKNOWN_LEVEL
from unskew.results.validation import SiteGaps, VariableShift
from unskew.stats.curves import clustered_mean
from unskew.stats.estimate import Estimate
from unskew.stats.wording import first_few, side_by_side
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.scale import VariableScale
from unskew.tables.readers.units import far_rows, measured_variables, other_units

_FEWEST_TO_DESCRIBE = 10
"""So that no mean describes one person."""
_CHANGE_IN_POINTS = 0.1
_CHANGE_AS_RATIO = 1.5
_LEAST_SHARE_FOR_A_RATIO = 0.02
_SHIFT_IN_SD = 1.5
_ZERO_IN_SD = 0.5
"""A zero this far below training's range is more likely a gap than a measurement."""
_RARE = 0.02
"""Fewer odd rows than this share are in any file, and move no figure."""
_MOST_NAMED = 5


def compare_gaps(rows: Panel, profile: PanelProfile) -> SiteGaps:
    """Compare each variable. Rows count alike, as they do in the profile."""
    layout = rows.layout
    units = pd.factorize(rows.rows["group"])[0]
    evenly = np.ones(len(rows))
    measured = measured_variables(rows, profile.scales)

    shifts = []
    counts_here = np.zeros(len(rows))
    values_there = 0.0
    for position, (variable, scale) in enumerate(
        zip(layout.variables, profile.scales, strict=True)
    ):
        values = rows.values[..., position]
        observed = ~np.isnan(values[:, :1] if scale.static else values)
        counts_here += observed.sum(1)
        values_there += scale.share * observed.shape[1]
        here = clustered_mean(observed.mean(1), units, evenly)
        has_mean = position in measured and observed.any(1).sum() >= _FEWEST_TO_DESCRIBE
        shifts.append(
            VariableShift(
                name=variable.name,
                observed_there=scale.share,
                observed_here=here,
                mean_there=scale.mean if position in measured else None,
                mean_here=VariableScale.of(values, categorical=False).mean if has_mean else None,
                has_changed=_has_changed(scale.share, here),
            )
        )

    in_other_units = other_units(rows, profile.scales)
    cautions = []
    for position, shift in enumerate(shifts):
        if shift.name in in_other_units:
            continue
        values = rows.values[..., position]
        if layout.variables[position].levels is not None:
            new = np.mean((values == UNKNOWN_LEVEL).any(1))
            if new >= _RARE:
                cautions.append(
                    f"{new:.0%} of cases have a category of {shift.name} that training lacked."
                )
        elif doubt := _doubt(values, profile.scales[position], shift):
            in_other_units[shift.name] = doubt
    if len(cautions) > _MOST_NAMED:
        more = f"{len(cautions) - _MOST_NAMED} more variables have such categories."
        cautions = [*cautions[:_MOST_NAMED], more]

    return SiteGaps(
        values_there=values_there,
        values_here=clustered_mean(counts_here, units, evenly),
        variables=sorted(shifts, key=lambda s: -abs(s.observed_here.value - s.observed_there)),
        absent=layout.absent,
        other_units=in_other_units,
        cautions=cautions,
    )


def describe_gaps(gaps: SiteGaps, unused: list[str]) -> list[str]:
    """Say how the site's gaps differ from training's."""
    here, there = side_by_side(gaps.values_here.value, gaps.values_there, as_share=False)
    sentences = [f"A case has {here} values here, and had {there} in training."]
    if gaps.absent:
        sentences.append(f"The model gets no value of {first_few(gaps.absent, _MOST_NAMED)}.")
        if candidates := [name for name in unused if name not in gaps.absent]:
            sentences.append(
                f"It does not read {first_few(candidates, _MOST_NAMED)}. If that is one of them "
                "under another name, give --rename."
            )

    changes = []
    for shift in gaps.variables:
        if shift.has_changed and shift.name not in gaps.absent:
            here, there = side_by_side(shift.observed_here.value, shift.observed_there, True)
            changes.append(f"{shift.name} ({here} here, {there} in training)")
    if changes:
        sentences.append(f"Observed more or less often: {first_few(changes, 3)}.")
    elif not gaps.absent:
        sentences.append("Each variable is observed about as often as there.")
    return sentences + gaps.cautions


def _has_changed(there: float, here: Estimate) -> bool:
    if here.low <= there <= here.high:
        return False
    smaller, larger = sorted((there, here.value))
    # In a series most shares are small, and there only a ratio shows a change.
    differs_as_ratio = larger >= _LEAST_SHARE_FOR_A_RATIO and larger >= _CHANGE_AS_RATIO * smaller
    return differs_as_ratio or larger - smaller >= _CHANGE_IN_POINTS


def _doubt(values: np.ndarray, scale: VariableScale, shift: VariableShift) -> str | None:
    """Describe numbers that `predict` would take, but that would mislead a verdict if wrong."""
    if shift.mean_here is None:
        return None
    name = shift.name
    observed = values[~np.isnan(values)]

    far = far_rows(observed[:, None], scale).mean()
    if far >= _RARE:
        return f"{far:.0%} of the values of {name!r} lie far outside training's range"
    zeros = np.mean(observed == 0)
    if zeros >= _RARE and scale.low >= _ZERO_IN_SD * scale.deviation:
        return f"{zeros:.0%} of the values of {name!r} are 0, which training hardly had"
    if abs(shift.mean_here - scale.mean) >= _SHIFT_IN_SD * scale.deviation:
        here, there = side_by_side(shift.mean_here, scale.mean, as_share=False)
        return f"{name!r} averages {here} here and {there} in training"
    return None
