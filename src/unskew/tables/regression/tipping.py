"""Tipping-point analysis: vary a delta adjustment until a term's conclusion changes.

Every scenario uses the same random numbers, so the estimate moves smoothly with the delta. Deltas
are counted in steps. A step is an observed standard deviation or, for a category, one log odds.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from scipy.interpolate import RectBivariateSpline
from scipy.optimize import brentq

from unskew.errors import ConfigError, suggest
from unskew.progress import Progress, prefixed
from unskew.results.coefficient import Coefficient
from unskew.results.tipping import Scenario, Tipping, interval_margin
from unskew.tables.data.study import Study
from unskew.tables.imputation.chains.convergence import convergence_warnings, diagnose_columns
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.methods_paragraph import (
    describe_assumption,
    describe_marginal_difference,
    format_number,
)

_STEPS = (0, 0.5, 1, 2)
"""Tried in both directions for one variable."""
_MAX_STEP = 4
"""Tried only if the conclusion holds at all of `_STEPS`."""
_GRID_STEPS = (-2, -1, 0, 1, 2)
"""Tried in every pair for two variables."""


def find_tipping_point(
    imputer: Imputer,
    term: str,
    estimate_term: Callable[[Imputations], Coefficient],
    imputations: Imputations,
    progress: Progress,
    ratio: str | None,
) -> Tipping:
    """Find the smallest deltas that change whether the interval of `term` includes zero.

    `imputations` come from the main analysis, where the varied deltas are zero. With a `ratio`,
    such as "Odds ratio", the finding is about the term's exponential.
    """
    baseline = estimate_term(imputations)
    neutral = "1" if ratio else "zero"
    search = _TippingSearch(imputer, estimate_term, imputations, baseline, progress)
    if len(imputer.tipping_shifts) == 1:
        tipping_steps, finding = _search_line(search, neutral)
    else:
        tipping_steps, finding = _search_grid(search, neutral)

    deltas = None
    warnings = []
    if tipping_steps is not None:
        deltas = [shift.delta for shift in search.shifts_at(tipping_steps)]
        for warning in search.convergence_warnings.get(tuple(tipping_steps), []):
            warnings.append(f"At the tipping point: {warning}")
    fraction_per_imputation = baseline.missing_information / imputations.n_imputations
    monte_carlo_error = baseline.standard_error * np.sqrt(fraction_per_imputation)
    if interval_margin(baseline, baseline.side) < monte_carlo_error:
        warnings.append(
            f"The interval of {term} ends so near {neutral} that another seed could change the "
            "conclusion, with no shift at all. Give more --draws."
        )

    if imputer.reference:
        premise = "With the jump to reference and any stated shifts alone"
    elif imputer.shifts:
        premise = "With the stated shifts alone"
    else:
        premise = "With values missing at random"
    conclusion = {1: "lies above", -1: "lies below", 0: "includes"}[baseline.side]
    return Tipping(
        term=term,
        columns=[shift.name for shift in imputer.tipping_shifts],
        units=[_unit_name(shift) for shift in imputer.tipping_shifts],
        scenarios=[scenario for _, scenario in sorted(search.scenarios.items())],
        shifts=deltas,
        sentence=f"{premise}, the {(ratio or 'estimate').lower()} for {term} is "
        f"{baseline.quoted(bool(ratio))}, and its 95% interval {conclusion} {neutral}. {finding}",
        warnings=warnings,
        ratio=ratio,
    )


def resolve_term(terms: Sequence[str], requested: str | None) -> str:
    """Return the term that --term names. It may omit a category's level, if there is only one."""
    candidates = [name for name in terms if name != "Intercept"]
    if not candidates:
        candidates = ["Intercept"]
    if requested is None:
        if len(candidates) == 1:
            return candidates[0]
        raise ConfigError(
            f"Say which term --tipping watches, with --term. {suggest('', candidates)}"
        )

    key = _normalise_term(requested)
    exact = [name for name in terms if _normalise_term(name) == key]
    if len(exact) == 1:
        return exact[0]
    prefixes = (f"{key}[", f"c({key})[", f"c({key},")
    levels = [
        name
        for name in candidates
        if _normalise_term(name).startswith(prefixes) and ":" not in name
    ]
    if not exact and len(levels) == 1:
        return levels[0]
    advice = suggest(requested, levels or candidates)
    raise ConfigError(f"--term {requested!r} is not one term. {advice}")


class _TippingSearch:
    """Imputes and pools under any deltas, and keeps every scenario that it has computed."""

    def __init__(
        self,
        imputer: Imputer,
        estimate_term: Callable[[Imputations], Coefficient],
        imputations: Imputations,
        baseline: Coefficient,
        progress: Progress,
    ) -> None:
        self.imputer = imputer
        self.estimate_term = estimate_term
        self.progress = progress
        self.baseline_side = baseline.side
        self.step_sizes = [_step_size(shift, imputer.study) for shift in imputer.tipping_shifts]

        origin = (0.0,) * len(self.step_sizes)
        self.scenarios = {origin: self._scenario(origin, imputations, baseline)}
        self.convergence_warnings: dict[tuple[float, ...], list[str]] = {}

    def margin(self, *steps: float) -> float:
        """Return how far the interval is from changing its conclusion. Negative once it has."""
        if steps not in self.scenarios:
            self._run_scenario(steps)
        return interval_margin(self.scenarios[steps].estimate, self.baseline_side)

    def shifts_at(self, steps: Sequence[float]) -> list[Shift]:
        """Return the varied shifts, with their deltas in the variables' units."""
        varied = zip(self.imputer.tipping_shifts, steps, self.step_sizes, strict=True)
        return [replace(shift, delta=float(step * size)) for shift, step, size in varied]

    def describe_change(self, neutral: str) -> str:
        """Return the words that lead up to the assumption at the tipping point."""
        if self.baseline_side:
            change = f"first includes {neutral} if"
        else:
            change = f"first excludes {neutral} if"
        if self.imputer.shifts or self.imputer.reference:
            change += ", on top of those,"
        return change

    def _run_scenario(self, steps: tuple[float, ...]) -> None:
        imputer = self.imputer
        shifts = self.shifts_at(steps)
        label = ", ".join(f"{shift.name} by {format_number(shift.delta)}" for shift in shifts)
        imputations = imputer.impute(imputer.shifts + shifts, prefixed(self.progress, label))

        estimate = self.estimate_term(imputations)
        self.scenarios[steps] = self._scenario(steps, imputations, estimate)
        self.convergence_warnings[steps] = convergence_warnings(diagnose_columns(imputations))

    def _scenario(
        self, steps: Sequence[float], imputations: Imputations, estimate: Coefficient
    ) -> Scenario:
        shifts = self.shifts_at(steps)
        return Scenario(
            shifts=[shift.delta for shift in shifts],
            differences=[imputations.marginal_difference(shift) for shift in shifts],
            estimate=estimate,
            planned=all(abs(step) in (*_STEPS, _MAX_STEP) for step in steps),
        )


def _search_line(search: _TippingSearch, neutral: str) -> tuple[list[float] | None, str]:
    """Vary one delta in both directions. Return the nearest tipping point, and the finding."""
    crossings = []
    for direction in (-1, 1):
        crossing = _find_crossing(search, direction)
        if crossing is not None:
            crossings.append(crossing)
    crossings.sort(key=abs)

    study = search.imputer.study
    shift = search.imputer.tipping_shifts[0]
    step_size = search.step_sizes[0]
    limit = format_number(_MAX_STEP * step_size) + _describe_steps(shift, _MAX_STEP)
    if not crossings:
        return None, f"That holds for every shift of {shift.name} tried, up to {limit} each way."

    nearest = crossings[0]
    tipping_shift = search.shifts_at([nearest])[0]
    difference = search.scenarios[(nearest,)].differences[0]
    if len(crossings) == 2:
        opposite = f"The other way, it takes a shift of {format_number(crossings[1] * step_size)}."
    else:
        opposite = f"No shift the other way changes it, up to {limit}."
    size = format_number(tipping_shift.delta) + _describe_steps(shift, nearest)
    finding = (
        f"It {search.describe_change(neutral)} {describe_assumption(tipping_shift, study)}, "
        f"given the other columns: a shift of {size}. "
        f"{describe_marginal_difference(tipping_shift, study, difference)} {opposite}"
    )
    return [nearest], finding


def _find_crossing(search: _TippingSearch, direction: int) -> float | None:
    """Return the step at which the conclusion first changes in one direction, if it does."""
    steps = [direction * step for step in _STEPS]
    if min(search.margin(step) for step in steps) > 0:
        steps.append(direction * _MAX_STEP)

    for near, far in pairwise(steps):
        if search.margin(far) <= 0:
            # Every evaluation is a whole multiple imputation, so the tolerances are loose.
            root = brentq(search.margin, near, far, xtol=2e-3, rtol=0.01, maxiter=6, disp=False)
            if root == 0:
                # The conclusion is known to hold at zero, so take the smallest step tried.
                root = min((step for (step,) in search.scenarios if step * direction > 0), key=abs)
            search.margin(root)  # records the scenario
            return root
    return None


def _search_grid(search: _TippingSearch, neutral: str) -> tuple[list[float] | None, str]:
    """Vary two deltas on a grid. Return the nearest interpolated tipping point, and the finding."""
    grid = product(_GRID_STEPS, _GRID_STEPS)
    margins = np.reshape([search.margin(*steps) for steps in grid], (len(_GRID_STEPS), -1))
    fine_steps = np.linspace(_GRID_STEPS[0], _GRID_STEPS[-1], 201)
    bilinear = RectBivariateSpline(_GRID_STEPS, _GRID_STEPS, margins, kx=1, ky=1)
    has_tipped = bilinear(fine_steps, fine_steps) <= 0
    distances = np.where(has_tipped, np.hypot(fine_steps[:, None], fine_steps), np.inf)

    largest = search.shifts_at([_GRID_STEPS[-1], _GRID_STEPS[-1]])
    limits = " and ".join(f"{format_number(shift.delta)} for {shift.name}" for shift in largest)
    finding = (
        f"That holds at {np.sum(margins > 0)} of {margins.size} pairs of shifts, "
        f"of up to {limits} each way."
    )
    if not has_tipped.any():
        return None, finding

    position = np.unravel_index(distances.argmin(), distances.shape)
    nearest = [float(fine_steps[index]) for index in position]
    assumptions = " and ".join(
        describe_assumption(shift, search.imputer.study)
        for shift in search.shifts_at(nearest)
        if shift.delta
    )
    finding += (
        f" By interpolation, it {search.describe_change(neutral)} {assumptions}, given the other "
        "columns."
    )
    return nearest, finding


def _step_size(shift: Shift, study: Study) -> float:
    if shift.in_log_odds:
        return 1.0
    return float(study.values[shift.column, study.observed_rows(shift.column)].std())


def _unit_name(shift: Shift) -> str:
    if shift.in_log_odds:
        return "log odds"
    return "its own units"


def _describe_steps(shift: Shift, steps: float) -> str:
    if shift.in_log_odds:
        return " in log odds"
    return f" ({abs(steps):.2g} standard deviations)"


def _normalise_term(name: str) -> str:
    """Drop case, spaces, backticks and the "T." of a treatment contrast."""
    return "".join(name.casefold().split()).replace("`", "").replace("[t.", "[")
