"""One chain of the MICE algorithm. Each iteration imputes every column given all the others."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from unskew.tables.imputation.chains import counts, pmm, posteriors
from unskew.tables.imputation.chains.imputation_model import ImputationModel
from unskew.tables.imputation.chains.smcfcs import SubstantiveModel
from unskew.tables.imputation.chains.targets import Tails, Target

_SMCFCS_CANDIDATES = 24
_SMCFCS_WARM_UP = 2
"""The iterations of ordinary imputation that give SMC-FCS its starting values."""
_NEGLIGIBLE_MISSING_SHARE = 0.02
_MAX_MULTINOMIAL_LEVELS = 12
"""Columns with more levels are imputed by linear discriminant analysis."""
_DONORS_PER_COEFFICIENT = 50
"""With fewer, a multinomial model's noise weakens associations, so ordered levels share slopes."""


class _Imputed(NamedTuple):
    """The values for a column's missing rows, before and after its delta adjustment."""

    unshifted: np.ndarray
    shifted: np.ndarray


class Chain:
    """The state of one chain: a completed table, its design matrix, and their cross products.

    `gram` is kept up to date as values are imputed. A regression on a column's observed rows then
    costs only a pass over its missing rows, whose cross products are subtracted.

    In the private methods, `predictors` are positions in the design matrix, and `x_missing` is a
    copy of the design matrix's rows in which the target is missing.
    """

    def __init__(self, model: ImputationModel, seed: tuple[int, int]) -> None:
        self.model = model
        self.seed = seed
        self.iteration = 0

        # The starting values are random draws from the observed ones.
        self.values = model.study.values.copy()
        random = np.random.default_rng(seed)
        for target in model.targets:
            donors = random.choice(target.donors, len(target.missing_rows))
            self.values[target.column, target.missing_rows] = self.values[target.column, donors]
        self.design = model.predictors.design_matrix(self.values)
        self.gram = _gram(self.design)

        self.substantive_models = [SubstantiveModel(model, part) for part in model.outcome_models]

        # Each of these holds what a column's last visit left, by the column's position.
        self.unshifted = {t.column: self.values[t.column, t.missing_rows] for t in model.targets}
        self.imputed = dict(self.unshifted)
        self.modes: dict[int, np.ndarray] = {}
        self.extrapolate: dict[int, Tails] = {}

    def iterate(self, visit_all: bool) -> None:
        """Run one iteration. Unless `visit_all`, skip the columns that are nearly complete."""
        model = self.model
        negligible = 0.0
        if not visit_all:
            negligible = _NEGLIGIBLE_MISSING_SHARE * len(self.design)
        targets = [
            target
            for target in model.targets
            if len(target.support) > 1 and len(target.missing_rows) > negligible
        ]

        unvisited = {target.column for target in targets}
        for target in targets:
            predictors = model.predictor_sets[target.column]
            if self.iteration == 0:
                # Random starting values predict nothing. Leaving them out lets columns that are
                # missing together start in agreement.
                predictors = model.predictors.excluding(predictors, unvisited)
                unvisited.remove(target.column)
            self._visit(target, predictors)
        self.iteration += 1

    def _visit(self, target: Target, predictors: np.ndarray) -> None:
        """Impute one column by its method."""
        # A stream for each visit gives runs with different deltas the same random numbers.
        random = np.random.default_rng((*self.seed, self.iteration + 1, target.column))
        x_missing = self.design.take(target.missing_rows, 0)

        if target.column in self.model.smcfcs_columns and self.iteration >= _SMCFCS_WARM_UP:
            imputed = self._impute_smcfcs(target, predictors, x_missing, random)
        elif target.column in self.model.tobits:
            x = self.design.take(predictors, 1)
            drawn = self.model.tobits[target.column].draw(x, 1, random.spawn(1)[0])[:, 0]
            imputed = _Imputed(drawn, target.add_delta(drawn, random))
        elif target.scale == "count":
            imputed = self._impute_counts(target, predictors, x_missing, random)
        elif target.scale == "categorical":
            logits = self._draw_logits(target, predictors, target.donors, x_missing, random)
            imputed = _sample_levels(target, logits, random)
        else:
            imputed = self._impute_pmm(target, predictors, x_missing, random)
        self.unshifted[target.column] = imputed.unshifted
        if target.shift_feeds_back:
            self._update(target, x_missing, imputed.shifted)
            self.imputed[target.column] = self.values[target.column].take(target.missing_rows)
        else:
            self._update(target, x_missing, imputed.unshifted)
            self.imputed[target.column] = imputed.shifted

    def _update(self, target: Target, x_missing: np.ndarray, imputed: np.ndarray) -> None:
        """Write the imputed values, and update `design`, `gram` and `x_missing` to match."""
        predictors = self.model.predictors
        rows = target.missing_rows
        column_values = self.values[target.column]
        column_values[rows] = imputed
        if target.cluster_rows is not None:
            column_values[rows] = column_values[target.cluster_rows]

        # Passive imputation: recompute the dummies, interactions and transformations.
        derived = predictors.derived_from[target.column]
        inputs = {
            column: self.values[column, rows]
            for index in derived
            for column in predictors.row_variables[index]
        }
        old_products = x_missing[:, derived].T @ x_missing
        for index in derived:
            feature = predictors.evaluate(index, inputs)
            self.design[rows, index] = feature
            x_missing[:, index] = feature
        self.gram[derived] += x_missing[:, derived].T @ x_missing - old_products
        self.gram[:, derived] = self.gram[derived].T

        # A cluster mean changes in the observed rows too, so its products are computed afresh.
        for index, source in enumerate(predictors.cluster_mean_features, len(predictors.features)):
            if source in derived:
                self.design[:, index] = predictors.cluster_mean(self.design[:, source])
                products = self.design[:, index] @ self.design
                self.gram[index] = products
                self.gram[:, index] = products
                x_missing[:, index] = self.design[rows, index]

    def _impute_pmm(
        self, target: Target, predictors: np.ndarray, x_missing: np.ndarray, random: Generator
    ) -> _Imputed:
        """Impute by predictive mean matching, with drawn coefficients for all rows (type 2)."""
        matching_random, rounding_random = random.spawn(2)
        _, beta = self._draw_linear(target, predictors, target.donors, x_missing, random)
        means = self._predict(target, beta)
        donor_means = means.take(target.donors)
        recipient_means = means.take(target.missing_rows)
        self.extrapolate[target.column] = pmm.needs_extrapolation(donor_means, recipient_means)

        imputed = np.empty(len(recipient_means))
        for donors, recipients in target.classes:
            imputed[recipients] = pmm.match(
                target,
                donor_means=means.take(donors),
                donor_values=self.values[target.column].take(donors),
                recipient_means=recipient_means.take(recipients),
                random=matching_random,
            )
        return _Imputed(imputed, target.add_delta(imputed, rounding_random))

    def _impute_counts(
        self, target: Target, predictors: np.ndarray, x_missing: np.ndarray, random: Generator
    ) -> _Imputed:
        x = self.design.take(target.donors, 0).take(predictors, 1).astype(float)
        observed = self.values[target.column].take(target.donors)
        drawn = counts.draw_counts(x, observed, x_missing.take(predictors, 1), random.spawn(1)[0])
        drawn = drawn.clip(*target.bounds)
        return _Imputed(drawn, target.add_delta(drawn, random))

    def _impute_smcfcs(
        self, target: Target, predictors: np.ndarray, x_missing: np.ndarray, random: Generator
    ) -> _Imputed:
        """Propose values from the covariate model, and resample by the substantive model.

        Both models are fitted to all rows, since missingness may depend on the outcome.
        """
        column = target.column
        if target.delta is not None:
            # The models describe the values under MAR, so the last delta is taken off.
            self._update(target, x_missing, self.unshifted[column])
        predictors = self.model.predictors.excluding(predictors, self.model.outcome_variables)
        rows = np.flatnonzero(~self.model.study.is_skipped[column])
        sampling_random, covariate_random, outcome_random = random.spawn(3)

        if target.scale == "categorical":
            candidates = np.tile(target.support, (len(target.missing_rows), 1))
            logits = self._draw_logits(target, predictors, rows, x_missing, covariate_random)
            logits += self._outcome_log_likelihood(column, candidates, outcome_random)
            return _sample_levels(target, logits, sampling_random)

        uniform = sampling_random.random(len(target.missing_rows))
        if column in self.model.tobits:
            x = self.design.take(predictors, 1)
            proposals = self.model.tobits[column].draw(x, _SMCFCS_CANDIDATES, covariate_random)
        else:
            coefficients = self._draw_linear(target, predictors, rows, x_missing, covariate_random)
            fitted_means, drawn_means = self._predict(target, coefficients)
            residuals = pmm.draw_local_residuals(
                donor_means=fitted_means[rows],
                donor_values=target.to_model_scale(self.values[column, rows]),
                recipient_means=fitted_means[target.missing_rows],
                n_draws=_SMCFCS_CANDIDATES,
                random=sampling_random,
            )
            proposals = drawn_means[target.missing_rows, None] + residuals
            proposals = target.to_plausible(proposals, self.extrapolate[column])

        # With the current value among the candidates, resampling is an exact Markov step.
        candidates = np.sort(np.c_[proposals, self.unshifted[column]], 1)
        log_weights = self._outcome_log_likelihood(column, candidates, outcome_random)
        choices = posteriors.sample_categorical(log_weights, uniform)
        imputed = candidates[np.arange(len(candidates)), choices]
        return _Imputed(imputed, target.add_delta(imputed, sampling_random))

    def _outcome_log_likelihood(
        self, column: int, candidates: np.ndarray, random: Generator
    ) -> np.ndarray:
        """Return the log likelihood of the outcome, at all visits, for each candidate value."""
        total = np.zeros(candidates.shape)
        for model in self.substantive_models:
            total += model.log_likelihood(self.design, self.values, column, candidates, random)
        return total

    def _draw_linear(
        self,
        target: Target,
        predictors: np.ndarray,
        rows: np.ndarray,
        x_missing: np.ndarray,
        random: Generator,
    ) -> np.ndarray:
        """Regress the target in `rows`. Return 2 × all predictors: the estimate, and a draw."""
        n_rows, n_predictors = self.design.shape
        columns = np.r_[predictors, self.model.response_index[target.column]]
        if len(rows) == n_rows:
            gram = self.gram[columns][:, columns]
        elif len(rows) + len(x_missing) == n_rows and len(x_missing) < len(rows):
            gram = self.gram[columns][:, columns] - _gram(x_missing, columns)
        else:
            gram = _gram(self.design.take(rows, 0), columns)

        draw = posteriors.draw_linear(gram, random)
        coefficients = np.zeros((2, n_predictors), np.float32)
        coefficients[0, predictors] = draw.beta_hat
        coefficients[1, predictors] = draw.beta
        return coefficients

    def _predict(self, target: Target, coefficients: np.ndarray) -> np.ndarray:
        """Return every row's predicted mean, on the scale of the target's model."""
        predictors = self.model.predictors
        index = self.model.response_index[target.column]
        return predictors.means[index] + predictors.sds[index] * (coefficients @ self.design.T)

    def _draw_logits(
        self,
        target: Target,
        predictors: np.ndarray,
        rows: np.ndarray,
        x_missing: np.ndarray,
        random: Generator,
    ) -> np.ndarray:
        """Fit a model of the levels in `rows`. Return drawn logits, as missing rows × levels."""
        n_levels = len(target.support)
        x = self.design.take(rows, 0).take(predictors, 1)
        codes = np.searchsorted(target.support, self.values[target.column].take(rows))
        codes = codes.clip(0, n_levels - 1)
        # A child stream, so that the number of coefficients does not move later random numbers.
        random = random.spawn(1)[0]

        if n_levels > _MAX_MULTINOMIAL_LEVELS:
            beta = posteriors.draw_discriminant(x, codes, n_levels, random)
        elif target.is_ordered and len(x) < _DONORS_PER_COEFFICIENT * (n_levels - 1) * x.shape[1]:
            beta = posteriors.draw_ordinal(x, codes, n_levels, random)
        else:
            # The last visit's mode is a warm start.
            zeros = np.zeros((n_levels - 1, self.design.shape[1]))
            modes = self.modes.setdefault(target.column, zeros)
            likelihood = posteriors.multinomial_likelihood(x, codes, n_levels)
            mode, beta = posteriors.draw_laplace(likelihood, modes[:, predictors].ravel(), random)
            modes[:, predictors] = mode.reshape(n_levels - 1, -1)
        return posteriors.logits(x_missing.take(predictors, 1), beta) + target.logit_mask


def _sample_levels(target: Target, logits: np.ndarray, random: Generator) -> _Imputed:
    """Sample each missing row's level, with and without the delta, from one random number."""
    uniform = random.random(len(logits))
    unshifted = target.support[posteriors.sample_categorical(logits, uniform)]
    if target.delta is None:
        return _Imputed(unshifted, unshifted)
    shifted = target.support[posteriors.sample_categorical(logits + target.delta, uniform)]
    return _Imputed(unshifted, shifted)


def _gram(x: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """Return the cross products of these columns of `x`, or of all, in double precision."""
    if columns is None:
        return (x.T @ x).astype(float)
    # Copying the columns first pays only if most of the others are left out.
    if 2 * len(columns) < x.shape[1]:
        return _gram(x.take(columns, 1))
    return _gram(x)[columns][:, columns]
