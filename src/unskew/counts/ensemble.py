"""How `auto` weighs its members, and each gene's own counts against them."""

from collections.abc import Sequence

import numpy as np

from unskew.core.auto import BlendWeights, Ensemble, Member
from unskew.core.search import Job
from unskew.counts.fitter import CountsFit, CountsFitter, Imputer, Mixture
from unskew.counts.methods.listed import AUTO, CountsAutoSettings, members_for
from unskew.counts.problem import CountsProblem
from unskew.counts.validation import OwnWeights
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

        tuned_genes = fitter.genes
        own = OwnWeights(np.zeros(len(bands)), np.zeros(len(bands)))
        if fitter.is_thinned:
            own = fitter.validation.own_weights(fitter.blend(Mixture(fits, shares[bands])), bands)

        def mix(fits: Sequence[CountsFit], own_weights: np.ndarray) -> Mixture:
            weights = shares[_bands(fits[0].problem)] * (1 - own_weights[:, None])
            return Mixture(fits, weights, keeps_outliers=fitter.is_thinned)

        def blend(final_bags: Sequence[Sequence[CountsFit]]) -> Mixture:
            final_fits = [fit for (fit,) in final_bags]
            if final_fits[0].problem is problem:
                return mix(final_fits, own.of_all_cells)
            # The final fit has deeper counts, and may have genes that were too scarce before.
            scarce_weight = np.median(own.of_all_cells[bands == 0])
            by_gene = np.full(len(fitter.training.train.genes), scarce_weight)
            by_gene[tuned_genes] = own.of_all_cells
            return mix(final_fits, _at_depth(by_gene[fitter.genes], 1 + fitter.training.ratio))

        mixture = mix(fits, own.without_judges)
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
