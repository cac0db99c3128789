"""How `auto` weighs its members, and each gene's own counts against them."""

from collections.abc import Sequence

import numpy as np

from unskew.core.auto import BlendWeights, Ensemble, Member
from unskew.core.search import Job
from unskew.counts.fitter import CountsFit, CountsFitter, Imputer, Mixture
from unskew.counts.methods.listed import AUTO, CountsAutoSettings, members_for
from unskew.counts.problem import CountsProblem
from unskew.stats.blending import blend_weights

_BANDS = 4
"""Genes are weighted in this many bands of expression. A scarce gene is best estimated from many
cells, and an abundant one from few.
"""


class CountsEnsemble(Ensemble[CountsProblem, Imputer]):
    """Blends the members of `auto`. After thinning, the cell's own value joins them."""

    def __init__(self, fitter: CountsFitter) -> None:
        super().__init__(fitter)
        self._fitter = fitter

    def members(
        self, settings: CountsAutoSettings, job: Job
    ) -> tuple[Sequence[Member[CountsProblem, Imputer]], list[str]]:
        return members_for(self._fitter.problem(AUTO.candidate({}), job), settings), []

    def fit_weights(
        self, bags: Sequence[Sequence[CountsFit]]
    ) -> BlendWeights[CountsProblem, Imputer]:
        fitter = self._fitter
        fits = [fit for (fit,) in bags]
        problem = fits[0].problem
        bands = _bands(problem)
        shares = self._shares_by_band(fits, bands)

        # By position among all genes, since the final fit may model others.
        own = np.zeros(len(fitter.training.train.genes))
        if fitter.is_thinned:
            smooth = fitter.blend(Mixture(fits, shares[bands]))
            measured = fitter.validation.own_weights(smooth, bands)
            own[:] = np.median(measured[bands == 0])
            own[fitter.genes] = measured

        def blend(final_bags: Sequence[Sequence[CountsFit]]) -> Mixture:
            final_fits = [fit for (fit,) in final_bags]
            final_problem = final_fits[0].problem
            own_weights = own[fitter.genes]
            if final_problem is not problem:
                own_weights = _at_depth(own_weights, 1 + fitter.training.ratio)
            weights = shares[_bands(final_problem)] * (1 - own_weights[:, None])
            return Mixture(final_fits, weights, keeps_outliers=fitter.is_thinned)

        mixture = blend(bags)
        fitter.chosen = mixture
        mean_weights = mixture.weights.mean(0)
        other_weights = {}
        if fitter.is_thinned:
            other_weights["the cell's own value"] = 1 - mean_weights.sum()
        # A member must not drop out where the cell's own value takes all the weight.
        mean_weights = mean_weights.clip(1e-9)
        return BlendWeights(mean_weights, blend, len(fitter.validation.targets), other_weights)

    def _shares_by_band(self, fits: Sequence[CountsFit], bands: np.ndarray) -> np.ndarray:
        """Return the members' (bands, members) shares of the smooth estimate."""
        fitter = self._fitter
        validation = fitter.validation
        columns = [validation.scores(fitter.blend(fit.predictor)) for fit in fits]
        if fitter.is_thinned:
            # Or the member that best copies the observed value would be paid for doing so.
            columns.append(validation.observed)
        scores = np.column_stack(columns).astype(np.float64)

        shares = np.empty((_BANDS, len(fits)))
        for band in range(_BANDS):
            rows = bands[validation.columns] == band
            if not rows.any():  # with few genes a band may have no entries, and then all count
                rows = slice(None)
            weights = blend_weights(scores[rows], validation.targets[rows], probabilities=False)
            shares[band] = weights[: len(fits)]
        return shares / shares.sum(1, keepdims=True)


def _bands(problem: CountsProblem) -> np.ndarray:
    """Return each gene's band, by the rank of its mean."""
    ranks = problem.gene_means.argsort(kind="stable").argsort()
    return ranks * _BANDS // len(ranks)


def _at_depth(own_weights: np.ndarray, multiple: float) -> np.ndarray:
    """Raise the weights for counts that are `multiple` times as deep (Spearman and Brown)."""
    return multiple * own_weights / (1 + (multiple - 1) * own_weights)
