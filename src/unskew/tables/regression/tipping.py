"""Vary a shift until a conclusion changes. Every run uses the same random numbers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from scipy.interpolate import RectBivariateSpline
from scipy.optimize import brentq

from unskew.errors import ConfigError, suggest
from unskew.progress import Progress, prefixed
from unskew.results.regression import Coefficient, Scenario, Tipping, margin
from unskew.tables.imputation.chains.convergence import drawn_columns, unsettled
from unskew.tables.imputation.chains.draws import Draws
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.methods_paragraph import assumption, consequence, rounded
from unskew.tables.regression.analysis_models import regress_each
from unskew.tables.regression.pooling import pool

_STEPS, _FURTHEST = (0, 0.5, 1, 2), 4
"""In observed standard deviations or, for a category, in log odds."""
_GRID = (-2, -1, 0, 1, 2)


def tipping_of(
    imputer: Imputer, term: str, unshifted: Draws, estimate: Coefficient, progress: Progress
) -> Tipping:
    sweep = _Sweep(imputer, term, unshifted, estimate, progress)
    steps, finding = _along_one(sweep) if len(imputer.swept) == 1 else _over_two(sweep)
    conclusion = {1: "lies above", -1: "lies below", 0: "includes"}[sweep.side]
    warnings = [f"At the tipping point: {w}" for w in sweep.drifting.get(tuple(steps or ()), [])]
    noise = estimate.standard_error * np.sqrt(estimate.missing_information / unshifted.count)
    if margin(estimate, sweep.side) < noise:
        warnings.append(
            f"The interval of {term} ends so near zero that another seed could change the "
            "conclusion, with no shift at all. Give more --draws."
        )
    start = "With the stated shifts alone" if imputer.shifts else "With values missing at random"
    return Tipping(
        term=term,
        columns=[shift.name for shift in imputer.swept],
        units=["its own units" if s.level is None else "log odds" for s in imputer.swept],
        scenarios=[scenario for _, scenario in sorted(sweep.tried.items())],
        shifts=steps and [shift.delta for shift in sweep.shifts(steps)],
        sentence=f"{start}, the estimate for {term} is {estimate.quoted()}, and its "
        f"95% interval {conclusion} zero. {finding}",
        warnings=warnings,
    )


def watched_term(terms: Sequence[str], given: str | None) -> str:
    """The term that --term names. It may leave out a category's level, if there is only one."""
    names = [name for name in terms if name != "Intercept"] or ["Intercept"]
    if given is None and len(names) == 1:
        return names[0]
    if given is None:
        raise ConfigError(f"Say which term --tipping watches, with --term. {suggest('', names)}")
    key = _plain(given)
    exact = [name for name in terms if _plain(name) == key]
    levels = [
        name
        for name in names
        if _plain(name).startswith((f"{key}[", f"c({key})[", f"c({key},")) and ":" not in name
    ]
    if len(exact or levels) != 1:
        raise ConfigError(f"--term {given!r} is not one term. {suggest(given, levels or names)}")
    return (exact or levels)[0]


class _Sweep:
    """The watched term at any shifts, given in steps. Each is computed once."""

    def __init__(
        self, imputer: Imputer, term: str, start: Draws, estimate: Coefficient, progress: Progress
    ) -> None:
        self.imputer, self.term, self.progress = imputer, term, progress
        study, self.side = imputer.study, estimate.side
        self.units = [
            1.0
            if s.level is not None
            else float(study.values[s.column, study.donors(s.column)].std())
            for s in imputer.swept
        ]
        self.drifting: dict[tuple[float, ...], list[str]] = {}
        origin = (0.0,) * len(self.units)
        self.tried = {origin: self._scenario(origin, start, estimate)}

    @property
    def changes_if(self) -> str:
        further = ", on top of those," * bool(self.imputer.shifts)
        return f"first {'includes' if self.side else 'excludes'} zero if{further}"

    def margin(self, *steps: float) -> float:
        if steps not in self.tried:
            imputer, shifts = self.imputer, self.shifts(steps)
            label = ", ".join(f"{shift.name} by {rounded(shift.delta)}" for shift in shifts)
            draws = imputer.draw([*imputer.shifts, *shifts], prefixed(self.progress, label))
            estimate = pool(regress_each(imputer, draws))[self.term]
            self.tried[steps] = self._scenario(steps, draws, estimate)
            self.drifting[steps] = unsettled(drawn_columns(draws))
        return margin(self.tried[steps].estimate, self.side)

    def shifts(self, steps: Sequence[float]) -> list[Shift]:
        each = zip(self.imputer.swept, steps, self.units, strict=True)
        return [replace(shift, delta=float(step * unit)) for shift, step, unit in each]

    def _scenario(self, steps: Sequence[float], draws: Draws, estimate: Coefficient) -> Scenario:
        shifts = self.shifts(steps)
        planned = all(abs(step) in (*_STEPS, _FURTHEST) for step in steps)
        differences = [draws.difference(shift) for shift in shifts]
        return Scenario([shift.delta for shift in shifts], differences, estimate, planned)


def _along_one(sweep: _Sweep) -> tuple[list[float] | None, str]:
    study, crossings = sweep.imputer.study, []
    for sign in (-1, 1):
        steps = [sign * step for step in _STEPS]
        if min(map(sweep.margin, steps)) > 0:
            steps.append(sign * _FURTHEST)
        for near, far in pairwise(steps):
            if sweep.margin(far) <= 0:
                root = brentq(sweep.margin, near, far, xtol=2e-3, rtol=0.01, maxiter=6, disp=False)
                # Noise may put it at no shift at all, where the conclusion is known to hold.
                root = root or min((s for (s,) in sweep.tried if s * sign > 0), key=abs)
                sweep.margin(root)
                crossings.append(root)
                break
    (shift,), (unit,) = sweep.imputer.swept, sweep.units
    furthest = f"{rounded(_FURTHEST * unit)}{_in_words(shift, _FURTHEST)}"
    if not crossings:
        return None, f"That holds for every shift of {shift.name} tried, up to {furthest} each way."
    nearest, *other = sorted(crossings, key=abs)
    (tipped,), difference = sweep.shifts([nearest]), sweep.tried[nearest,].differences[0]
    opposite = f"No shift the other way changes it, up to {furthest}."
    if other:
        opposite = f"The other way, it takes a shift of {rounded(other[0] * unit)}."
    return [nearest], (
        f"It {sweep.changes_if} {assumption(tipped, study)}, "
        f"given the other columns: a shift of {rounded(tipped.delta)}{_in_words(shift, nearest)}. "
        f"{consequence(tipped, study, difference)} {opposite}"
    )


def _over_two(sweep: _Sweep) -> tuple[list[float] | None, str]:
    margins = np.reshape(
        [sweep.margin(*steps) for steps in product(_GRID, _GRID)], (len(_GRID), -1)
    )
    fine = np.linspace(_GRID[0], _GRID[-1], 201)
    between = RectBivariateSpline(_GRID, _GRID, margins, kx=1, ky=1)(fine, fine)
    distances = np.where(between <= 0, np.hypot(*np.ix_(fine, fine)), np.inf)
    reach = " and ".join(
        f"{rounded(shift.delta)} for {shift.name}" for shift in sweep.shifts([_GRID[-1]] * 2)
    )
    held = (
        f"That holds at {np.sum(margins > 0)} of {margins.size} pairs of shifts, of up to {reach}"
    )
    if np.isinf(distances.min()):
        return None, f"{held} each way."
    nearest = [float(fine[at]) for at in np.unravel_index(distances.argmin(), distances.shape)]
    assumed = (assumption(s, sweep.imputer.study) for s in sweep.shifts(nearest) if s.delta)
    return nearest, (
        f"{held} each way. By interpolation, it {sweep.changes_if} "
        f"{' and '.join(assumed)}, given the other columns."
    )


def _in_words(shift: Shift, steps: float) -> str:
    if shift.level is not None:
        return " in log odds"
    return f" ({abs(steps):.2g} standard deviations)"


def _plain(name: str) -> str:
    return "".join(name.casefold().split()).replace("`", "").replace("[t.", "[")
