"""From a problem to a posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from unskew.core.learner import Learner, Trained
from unskew.logs.bayes.chain import Chain, Sample
from unskew.logs.bayes.convergence import Monitor
from unskew.logs.bayes.covariates import (
    CovariateGroup,
    Covariates,
    exposure_components,
    feature_components,
)
from unskew.logs.bayes.joint import JointExposure
from unskew.logs.bayes.layout import parts_of
from unskew.logs.bayes.scale import ResponseScale
from unskew.logs.bayes.settings import BayesSettings, DebiasingSettings, Sizes
from unskew.logs.bayes.summary import Summary
from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.negatives import with_negatives
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.learner import Scoring
from unskew.logs.problem import LogProblem
from unskew.progress import Progress


class BayesLearner(Learner[Scoring]):
    def __init__(self, problem: LogProblem, settings: BayesSettings, jointly: bool = False) -> None:
        """Fitted `jointly`, exposure is a second outcome of the factors, and informs no prior."""
        self._problem, self._jointly = _with_unexamined(problem, settings), jointly

    def train(
        self, settings: BayesSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Scoring]:
        problem = self._problem
        rng, context = np.random.default_rng(problem.seed), problem.context
        sizes = sizes_of(problem, settings)
        # BLAS on several threads adds in another order, and would fight Numba for the cores.
        with threadpool_limits(1, "blas"):
            users = _with_described(problem.users, context.user_features)
            items = _with_described(problem.items, context.item_features)
            features = (
                feature_components(context.user_features, users, len(problem.users), rng),
                feature_components(context.item_features, items, len(problem.items), rng),
            )
            chain = _chain(problem, settings, sizes, features, rng, self._jointly)
            summary, monitor = Summary(chain, features, rng), Monitor(chain, rng)
            spaced = np.linspace(sizes.sweeps, sizes.burn_in, settings.draws, endpoint=False)
            kept = set(np.ceil(spaced).astype(int).tolist())
            for sweep in range(1, sizes.sweeps + 1):
                chain.sweep()
                monitor.add(summary.turn())
                if sweep > sizes.burn_in:
                    summary.add(keep_draw=sweep in kept)
                progress("sweep", sweep, sizes.sweeps)
            posterior = summary.posterior(negatives_for(problem, settings))
        form = f"bayes has rank {sizes.rank} and the {chain.sources[0].scale.name} likelihood."
        notes = [form, monitor.note(sizes.burn_in)]
        return Trained(Scoring(posterior, users, items), monitor.curves(), notes=notes)


def negatives_for(problem: LogProblem, settings: BayesSettings) -> int:
    positives = problem.context.kind is Feedback.POSITIVES
    return settings.negatives if positives and isinstance(settings, DebiasingSettings) else 0


def rows_of(problem: LogProblem, settings: BayesSettings) -> int:
    return len(problem.log) * (1 + negatives_for(problem, settings)) + len(problem.random or ())


def sizes_of(problem: LogProblem, settings: BayesSettings) -> Sizes:
    return settings.sized(rows_of(problem, settings), problem.shape)


def _with_unexamined(problem: LogProblem, settings: BayesSettings) -> LogProblem:
    """For plain clicks the sampler decides itself, in each sweep, which rows were looked at."""
    log, missed = problem.log, problem.context.unexamined
    if missed and ResponseScale.of(log, settings.likelihood).name == "binary":
        return replace(problem, log=log + missed)
    extras = {name: column for name, column in log.extras.items() if name != "examination"}
    return replace(problem, log=replace(log, extras=extras)) if missed else problem


def _with_described(trained: Vocabulary, features: Features | None) -> Vocabulary:
    """The trained ids, and then those that have only features."""
    if not features:
        return trained
    described = Vocabulary.of(features.ids[trained.encode(features.ids) == UNKNOWN])
    return Vocabulary(trained.ids.append(described.ids.drop("", errors="ignore")))


def _propensities(rows: Interactions) -> np.ndarray | None:
    """Of being shown, whether looked at or not. Sampled negatives have none."""
    chances = rows.extras.get("propensity")
    if chances is None or np.isnan(chances).any():
        return None
    return chances / rows.extras.get("prominence", 1)


def _exposure_sets(problem: LogProblem) -> sparse.csr_array:
    """Who was shown what. A better slot, or else a higher propensity, tells what the logger knew,
    and so counts for more.
    """
    log, chances = problem.log, _propensities(problem.log)
    strengths = log.extras.get("prominence")
    if strengths is None and chances is not None and chances.max() > 1.001 * chances.min():
        logs = np.log(chances)
        strengths = 1 + (logs - logs.mean()) / logs.std()
    if strengths is None:
        return problem.seen[:-1]
    pairs = problem.users.encode(log.users), problem.items.encode(log.items)
    sets = sparse.csr_array((strengths.astype(np.float32), pairs), problem.shape)
    return sets / sets.data.mean()


def _chain(
    problem: LogProblem,
    settings: BayesSettings,
    sizes: Sizes,
    features: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
    jointly: bool,
) -> Chain:
    sets = _exposure_sets(problem)
    users, items = (own[:count] for own, count in zip(features, problem.shape, strict=True))
    of_items, of_users = exposure_components(sets, sizes.components, rng)
    covariates = (
        Covariates.of(sets, of_items, users, items),
        Covariates.of(sets.T.tocsr(), of_users, items, users),
    )
    groups = list(CovariateGroup)
    if jointly or problem.context.kind is Feedback.POSITIVES:
        # There the exposure set is an outcome, which a prior must not read.
        groups = [CovariateGroup.LEVEL, CovariateGroup.COUNT, CovariateGroup.FEATURES]
    parts = parts_of(*covariates, sizes.rank, with_random=bool(problem.random))
    informing = [side.columns(*groups) for side in covariates]
    joint = JointExposure(problem.seen[:-1], sizes.rank) if jointly else None
    return Chain(_sources(problem, settings), parts, covariates, informing, rng, joint)


def _sources(problem: LogProblem, settings: BayesSettings) -> list[Sample]:
    def source(rows: Interactions, scale: ResponseScale) -> Sample:
        ids = problem.users.encode(rows.users), problem.items.encode(rows.items)
        order = np.argsort(ids[0], kind="stable")  # which the users' half of a sweep reads in turn
        looked = rows.extras.get("examination") if scale.name == "binary" else None
        known = (None if own is None else own[order] for own in (looked, _propensities(rows)))
        return Sample(ids[0][order], ids[1][order], scale.read(rows)[order], scale, *known)

    log, random = problem.log, problem.random
    if negatives := negatives_for(problem, settings):
        log = with_negatives(log, negatives, log, problem.seed)
    if not random:
        return [source(log, ResponseScale.of(log, settings.likelihood))]
    pooled = (log, random) if negatives else (log + random,)
    scales = [ResponseScale.of(rows, settings.likelihood) for rows in pooled]
    # A pair's label often repeats itself, and the gains would take that for foresight.
    repeated = pd.Series(log.pair_keys()).isin(random.pair_keys()).to_numpy()
    repeated &= not problem.context.anonymous
    return [
        source(log if repeated.all() else log[~repeated], scales[0]),
        source(random, scales[-1]),
    ]
