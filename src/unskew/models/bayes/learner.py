"""From a problem to a posterior."""

from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unskew.data.features import Features
from unskew.data.interactions import Interactions
from unskew.data.negatives import with_negatives
from unskew.data.observations import Kind
from unskew.data.vocabulary import UNKNOWN, Vocabulary
from unskew.models.bayes.chain import Chain, Source
from unskew.models.bayes.convergence import Monitor
from unskew.models.bayes.facts import Facts, Group, exposure_components, feature_components
from unskew.models.bayes.layout import parts_of
from unskew.models.bayes.scale import Scale
from unskew.models.bayes.settings import BayesSettings, DebiasingSettings, Sizes
from unskew.models.bayes.summary import Summary
from unskew.models.pairs.learner import Outcome, Run
from unskew.models.pairs.problem import Problem
from unskew.progress import Progress
from unskew.training.search import Guess


class BayesLearner:
    validation = None

    def __init__(self, problem: Problem, settings: BayesSettings) -> None:
        self._problem = problem

    def guesses(self) -> dict[str, Guess]:
        return {}

    def attempt(self, settings: BayesSettings) -> Run:
        return partial(_sample, self._problem, settings)


def negatives_for(problem: Problem, settings: BayesSettings) -> int:
    positives = problem.context.kind is Kind.POSITIVES
    return settings.negatives if positives and isinstance(settings, DebiasingSettings) else 0


def rows_of(problem: Problem, settings: BayesSettings) -> int:
    return len(problem.log) * (1 + negatives_for(problem, settings)) + len(problem.random or ())


def sizes_of(problem: Problem, settings: BayesSettings) -> Sizes:
    return settings.sized(rows_of(problem, settings), sum(problem.shape))


def _sample(problem: Problem, settings: BayesSettings, progress: Progress) -> Outcome:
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
        chain = _chain(problem, settings, sizes, features, rng)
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
    return Outcome(posterior, monitor.curves(), notes, (users, items))


def _with_described(trained: Vocabulary, features: Features | None) -> Vocabulary:
    """The trained ids, and then those that have only features."""
    if not features:
        return trained
    described = Vocabulary.of(features.ids[trained.encode(features.ids) == UNKNOWN])
    return Vocabulary(trained.ids.append(described.ids.drop("", errors="ignore")))


def _chain(
    problem: Problem,
    settings: BayesSettings,
    sizes: Sizes,
    features: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> Chain:
    sets = problem.seen[:-1]
    users, items = (own[:count] for own, count in zip(features, problem.shape, strict=True))
    of_items, of_users = exposure_components(sets, sizes.components, rng)
    facts = Facts.of(sets, of_items, users, items), Facts.of(sets.T.tocsr(), of_users, items, users)
    groups = list(Group)
    if problem.context.kind is Kind.POSITIVES:
        # There the exposure set is the label, which a prior must not read.
        groups = [Group.LEVEL, Group.COUNT, Group.FEATURES]
    parts = parts_of(*facts, sizes.rank, with_random=bool(problem.random))
    informing = [side.columns(*groups) for side in facts]
    return Chain(_sources(problem, settings), parts, facts, informing, rng)


def _sources(problem: Problem, settings: BayesSettings) -> list[Source]:
    def source(rows: Interactions, scale: Scale) -> Source:
        ids = problem.users.encode(rows.users), problem.items.encode(rows.items)
        order = np.argsort(ids[0], kind="stable")  # which the users' half of a sweep reads in turn
        return Source(ids[0][order], ids[1][order], scale.read(rows)[order], scale)

    log, random = problem.log, problem.random
    if negatives := negatives_for(problem, settings):
        log = with_negatives(log, negatives, log, problem.seed)
    if not random:
        return [source(log, Scale.of(log, settings.likelihood))]
    pooled = (log, random) if negatives else (log + random,)
    scales = [Scale.of(rows, settings.likelihood) for rows in pooled]
    # A pair's label often repeats itself, and the gains would take that for foresight.
    repeated = pd.Series(log.pair_keys()).isin(random.pair_keys()).to_numpy()
    return [
        source(log if repeated.all() else log[~repeated], scales[0]),
        source(random, scales[-1]),
    ]
