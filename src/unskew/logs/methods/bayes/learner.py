"""`bayes`: Bayesian matrix factorisation with priors that depend on exposure, by Gibbs sampling.

Each pair of a user u and an item i has a latent score, and each row a noisy latent value:

    s_ui = p_u · q_i + a_u + b_i + w_u · features_i
    z_ui ~ N(s_ui, 1 / (τ τ_u τ_i)),    τ_u, τ_i ~ Gamma(k, k)

A Gaussian label is z itself. An ordinal or binary label tells between which cutpoints z lies, and
then τ = 1 (Albert and Chib, 1993). A side's vectors have a hierarchical prior (Salakhutdinov and
Mnih, 2008), whose mean is a regression on covariates x (Simm et al., 2017):

    p_u ~ N(x_u B, Λ⁻¹),    a row of B ~ N(0, (λΛ)⁻¹),    Λ ~ Wishart,    λ ~ Gamma

x_u has the user's features and describes the set of items that they logged, so which labels are
missing informs the prior. Items are treated alike. The sampler draws every hyperparameter.

A random sample is a second source of rows, with its own cutpoints and offsets, and with a gain on
each term of s. If there is one, its labels are the ones that are predicted.

The model is in `layout` (the terms of s), `likelihoods`, `priors` and `covariates`. The sampler
runs from `sampling` through `chain` and `side` to `sweep`. `summary` reduces its draws to a
`posterior`, which scores pairs. `fold_in` adds users to that, and `warm_start` resumes from it.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from unskew.core.learner import Learner, Trained
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.tally import Tally
from unskew.logs.methods.bayes.exposure_sets import STRENGTH
from unskew.logs.methods.bayes.propensity_residuals import (
    LOG_PROPENSITY_RESIDUAL,
    PropensityResiduals,
)
from unskew.logs.methods.bayes.response_scale import ResponseScale
from unskew.logs.methods.bayes.sampling import PreparedLog, sample_posterior
from unskew.logs.methods.bayes.settings import BayesSettings, negatives_per_row
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.progress import Progress


class BayesLearner(Learner[IndexedScorer]):
    """Prepares a log's slots and propensities for the sampler, and runs it.

    With `jointly`, exposure is a second outcome of the factors and informs no prior.
    """

    def __init__(self, problem: LogProblem, settings: BayesSettings, jointly: bool = False) -> None:
        self._problem = problem
        self._jointly = jointly
        self._start: IndexedScorer | None = None

    def start_from(self, predictor: IndexedScorer) -> None:
        """Begin at an earlier fit's last draw. One of another rank or likelihood is ignored."""
        self._start = predictor

    def train(
        self, settings: BayesSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        # No name here keeps the prepared rows, so that the sampler can free them.
        return sample_posterior(
            self._prepare(settings), settings, progress, self._jointly, self._start
        )

    def _prepare(self, settings: BayesSettings) -> PreparedLog:
        problem = _with_unexamined_rows(self._problem, settings)
        log = problem.log
        columns = {}
        if "examination" in log.extras:
            columns["examination"] = log.extras["examination"].astype(np.float32)

        propensities = _display_propensities(log)
        strengths = _exposure_strengths(log, propensities)
        if strengths is not None:
            columns[STRENGTH] = strengths * (problem.seen.nnz / strengths.sum())

        # A random sample would set the level itself, and sampled negatives have no propensity.
        residuals = None
        has_only_logged_rows = not problem.random and not negatives_per_row(problem, settings)
        if propensities is not None and has_only_logged_rows:
            users = problem.users.encode(log.users)
            items = problem.items.encode(log.items)
            residuals = PropensityResiduals.of(users, items, propensities, problem.shape)
            columns[LOG_PROPENSITY_RESIDUAL] = residuals.log_propensity_residual
        return PreparedLog(problem.sharded(columns), residuals)


def _with_unexamined_rows(problem: LogProblem, settings: BayesSettings) -> LogProblem:
    """Put back the rows that were set aside as unexamined, if the labels are binary.

    The sampler then draws, in each sweep, which rows were examined.
    """
    log = problem.log
    unexamined = problem.context.unexamined
    if not unexamined:
        return problem
    scale = ResponseScale.of(Tally.of(log.labels, log.positive), log.positive, settings.likelihood)
    if scale.name != "binary":
        return replace(problem, log=_keep_extras(log, log.extras.keys() - {"examination"}))
    names = "examination", "prominence", "propensity"
    return replace(problem, log=_keep_extras(log, names) + _keep_extras(unexamined, names))


def _keep_extras(rows: Interactions, names: Container[str]) -> Interactions:
    extras = {name: column for name, column in rows.extras.items() if name in names}
    return replace(rows, extras=extras)


def _display_propensities(rows: Interactions) -> np.ndarray | None:
    """Return each row's probability of being shown, examined or not, if every row has one."""
    propensities = rows.extras.get("propensity")
    if propensities is None or np.isnan(propensities).any():
        return None
    return propensities / rows.extras.get("prominence", 1)


def _exposure_strengths(rows: Interactions, propensities: np.ndarray | None) -> np.ndarray | None:
    """Weigh each row in the exposure sets by its slot, or else by its propensity.

    A better slot or a higher propensity reveals what the logging policy knew of the pair.
    """
    if "prominence" in rows.extras:
        return rows.extras["prominence"]
    if propensities is None or propensities.max() <= 1.001 * propensities.min():
        return None
    log_propensities = np.log(propensities)
    return 1 + (log_propensities - log_propensities.mean()) / log_propensities.std()
