"""One chain of equations. Each sweep redraws every column's gaps, given all the others."""

import numpy as np
from numpy.random import Generator

from unskew.tables.imputation.chains import pmm, posteriors
from unskew.tables.imputation.chains.plan import Plan
from unskew.tables.imputation.chains.smcfcs import OutcomeModel
from unskew.tables.imputation.chains.targets import Target

_CANDIDATES = 24
_FEW_GAPS = 0.02
_MOST_MULTINOMIAL_LEVELS = 12


class Chain:
    """It keeps the predictors `z` and their cross products `gram` up to date.

    A regression on the observed rows then costs only a pass over the gaps, whose cross products
    are taken away.
    """

    def __init__(self, plan: Plan, seed: tuple[int, int]) -> None:
        self.plan, self.seed, self.sweeps = plan, seed, 0
        self.values, random = plan.study.values.copy(), np.random.default_rng(seed)
        for target in plan.targets:
            donors = random.choice(target.donors, len(target.rows))
            self.values[target.column, target.rows] = self.values[target.column, donors]
        self.z = plan.predictors.at(self.values)
        self.gram = _cross_products(self.z)
        self.outcome = OutcomeModel(plan) if plan.compatible else None
        self.unshifted: dict[int, np.ndarray] = {}
        self.modes: dict[int, np.ndarray] = {}
        self.beyond: dict[int, tuple[bool, bool]] = {}

    def sweep(self, everything: bool) -> None:
        """Short of `everything`, it passes over columns whose few gaps could sway no other's."""
        fewest = 0 if everything else _FEW_GAPS * len(self.z)
        targets = [t for t in self.plan.targets if len(t.support) > 1 and len(t.rows) > fewest]
        undrawn = {target.column for target in targets} if self.sweeps == 0 else set()
        needs = self.plan.predictors.needs
        for target in targets:
            column, chosen = target.column, self.plan.chosen[target.column]
            # A stream for each step gives runs with different shifts the same random numbers.
            random = np.random.default_rng((*self.seed, self.sweeps + 1, column))
            if undrawn:  # columns that are missing together then start out in agreement
                chosen = chosen[[undrawn.isdisjoint(needs[at]) for at in chosen]]
                undrawn.remove(column)
            gaps = self.z.take(target.rows, 0)
            if column in self.plan.compatible and self.sweeps > 1:
                plain, shifted = self._through_the_outcome(target, chosen, gaps, random)
            elif target.scale == "categories":
                logits = self._logits(target, chosen, target.donors, gaps, random)
                plain, shifted = _categories(target, logits, random)
            else:
                plain = self._matched(target, chosen, gaps, random)
                shifted = target.shifted(plain)
            self.unshifted[column] = plain
            self._set(target, gaps, shifted)
        self.sweeps += 1

    def _set(self, target: Target, gaps: np.ndarray, drawn: np.ndarray) -> None:
        """Fill the column's gaps. `gaps`, their rows of `z`, is brought up to date with it."""
        predictors, rows, own = self.plan.predictors, target.rows, self.values[target.column]
        own[rows] = drawn
        if target.leaders is not None:
            own[rows] = own[target.leaders]
        changed = predictors.computed_from[target.column]
        cells = {c: self.values[c, rows] for at in changed for c in predictors.needs[at]}
        before = gaps[:, changed].T @ gaps
        for at in changed:
            self.z[rows, at] = gaps[:, at] = predictors.standardised(at, cells)
        self.gram[changed] += gaps[:, changed].T @ gaps - before
        self.gram[:, changed] = self.gram[changed].T
        for at, source in enumerate(predictors.peers, len(predictors.features)):
            if source in changed:
                self.z[:, at] = predictors.among_peers(self.z[:, source])
                self.gram[at] = self.gram[:, at] = self.z[:, at] @ self.z
                gaps[:, at] = self.z[rows, at]

    def _matched(
        self, target: Target, chosen: np.ndarray, gaps: np.ndarray, random: Generator
    ) -> np.ndarray:
        choosing = random.spawn(1)[0]
        means = self._means(target, self._linear(target, chosen, target.donors, gaps, random)[1])
        fitted, wanted = means.take(target.donors), means.take(target.rows)
        known = self.values[target.column].take(target.donors)
        self.beyond[target.column] = pmm.reaches_beyond(fitted, wanted)
        return pmm.match(target, fitted, known, wanted, choosing)

    def _through_the_outcome(
        self, target: Target, chosen: np.ndarray, gaps: np.ndarray, random: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both models learn from every row, since being missing may depend on the outcome."""
        assert self.outcome is not None
        plan, column = self.plan, target.column
        if target.shift is not None:
            self._set(target, gaps, self.unshifted[column])
        of_outcome = self.outcome.formula.outcome_needs
        chosen = chosen[[of_outcome.isdisjoint(plan.predictors.needs[at]) for at in chosen]]
        asked = np.flatnonzero(~plan.study.unasked[column])
        choosing, proposing, weighing = random.spawn(3)
        if target.scale == "categories":
            candidates = np.tile(target.support, (len(target.rows), 1))
            logits = self._logits(target, chosen, asked, gaps, proposing)
            logits += self.outcome.log_likelihood(self.z, self.values, column, candidates, weighing)
            return _categories(target, logits, choosing)
        uniform, rows = choosing.random(len(target.rows)), target.rows
        best, drawn = self._means(target, self._linear(target, chosen, asked, gaps, proposing))
        known = target.working(self.values[column, asked])
        residuals = pmm.residuals_near(best[asked], known, best[rows], _CANDIDATES, choosing)
        proposed = drawn[rows, None] + residuals
        # With the current value among them, resampling is an exact step of a Markov chain.
        current = self.unshifted[column]
        candidates = np.sort(np.c_[target.plausible(proposed, self.beyond[column]), current], 1)
        weights = self.outcome.log_likelihood(self.z, self.values, column, candidates, weighing)
        plain = candidates[np.arange(len(candidates)), posteriors.pick(weights, uniform)]
        return plain, target.shifted(plain)

    def _linear(
        self,
        target: Target,
        chosen: np.ndarray,
        rows: np.ndarray,
        gaps: np.ndarray,
        random: Generator,
    ) -> np.ndarray:
        """The coefficients that fit `rows` best, above drawn ones."""
        z, own = self.z, self.plan.own[target.column]
        used = np.r_[chosen, own]
        if len(rows) == len(z):
            gram = self.gram[used][:, used]
        elif len(rows) + len(gaps) == len(z) and len(gaps) < len(rows):
            gram = self.gram[used][:, used] - _cross_products(gaps, used)
        else:
            gram = _cross_products(z.take(rows, 0), used)
        both = np.zeros((2, z.shape[1]), np.float32)
        both[:, chosen] = posteriors.linear(gram, random)[:2]
        return both

    def _means(self, target: Target, coefficients: np.ndarray) -> np.ndarray:
        """For every row, on the target's working scale."""
        predictors, own = self.plan.predictors, self.plan.own[target.column]
        return predictors.centres[own] + predictors.units[own] * (coefficients @ self.z.T)

    def _logits(
        self,
        target: Target,
        chosen: np.ndarray,
        rows: np.ndarray,
        gaps: np.ndarray,
        random: Generator,
    ) -> np.ndarray:
        """Gaps × categories, under drawn coefficients."""
        levels, x = len(target.support), self.z.take(rows, 0).take(chosen, 1)
        codes = np.searchsorted(target.support, self.values[target.column].take(rows))
        codes, random = codes.clip(0, levels - 1), random.spawn(1)[0]
        if levels > _MOST_MULTINOMIAL_LEVELS:
            drawn = posteriors.discriminant(x, codes, levels, random)
        else:
            modes = self.modes.setdefault(target.column, np.zeros((levels - 1, gaps.shape[1])))
            derivatives = posteriors.multinomial(x, codes, levels)
            mode, drawn = posteriors.laplace(derivatives, modes[:, chosen].ravel(), random)
            modes[:, chosen] = mode.reshape(levels - 1, -1)
        return posteriors.logits(gaps.take(chosen, 1), drawn) + target.barred


def _categories(
    target: Target, logits: np.ndarray, random: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The picks without the shift and with it."""
    uniform = random.random(len(logits))
    plain = target.support[posteriors.pick(logits, uniform)]
    if target.shift is None:
        return plain, plain
    return plain, target.support[posteriors.pick(logits + target.shift, uniform)]


def _cross_products(rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    if columns is not None and 2 * len(columns) < rows.shape[1]:
        return _cross_products(rows.take(columns, 1))
    gram = (rows.T @ rows).astype(float)
    return gram if columns is None else gram[columns][:, columns]
