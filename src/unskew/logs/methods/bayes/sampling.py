"""From a log in shards to a posterior."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from unskew.core.learner import Trained
from unskew.kernels import arrays
from unskew.logs.data.features import Features
from unskew.logs.data.observations import Feedback
from unskew.logs.data.shards import Shards
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.methods.bayes.chain import Chain
from unskew.logs.methods.bayes.convergence import Monitor
from unskew.logs.methods.bayes.covariates import (
    CovariateGroup,
    Covariates,
    exposure_components,
    feature_components,
)
from unskew.logs.methods.bayes.exposure_sets import Sets
from unskew.logs.methods.bayes.joint_exposure import JointExposure
from unskew.logs.methods.bayes.layout import Half, parts_of, spans_of
from unskew.logs.methods.bayes.propensity_residuals import Selection
from unskew.logs.methods.bayes.settings import BayesSettings, Sizes, negatives_for, sizes_of
from unskew.logs.methods.bayes.side import Side
from unskew.logs.methods.bayes.sources import Sources
from unskew.logs.methods.bayes.summary import Summary
from unskew.logs.methods.bayes.sweep import Block
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import ShardedProblem
from unskew.progress import Progress
from unskew.training.workers import Workers, one_core


@dataclass(eq=False)
class _State:
    chain: Chain
    summary: Summary
    monitor: Monitor
    device: torch.device

    changing = "chain", "summary", "monitor"


def sample(
    problem: ShardedProblem,
    settings: BayesSettings,
    progress: Progress,
    jointly: bool = False,
    selection: Selection | None = None,
) -> Trained[IndexedScorer]:
    rng, context = np.random.default_rng(problem.seed), problem.context
    sizes, negatives = sizes_of(problem, settings), negatives_for(problem, settings)
    with one_core():
        users = _with_described(problem.users, context.user_features)
        items = _with_described(problem.items, context.item_features)
        features = (
            feature_components(context.user_features, users, len(problem.users), rng),
            feature_components(context.item_features, items, len(problem.items), rng),
        )
        progress("preparing the sampler", 0, None)
        sources, rows = Sources.of(problem, settings.likelihood, negatives)
        chain = _chain(problem, sources, rows, sizes, features, jointly, rng)
        summary, monitor = Summary(chain, features, selection, rng), Monitor(chain, rng)
        sweeps = iter(range(1, sizes.sweeps + 1))
        if problem.checkpoints:
            described = (table.digest for table in context.tables().values())
            identity = rows.digest(*described, settings, jointly, problem.seed, problem.device)
            state = _State(chain, summary, monitor, problem.device)
            sweeps = problem.checkpoints.sweeps(sizes.sweeps, state, identity)
        del rows
        # Reading and sharing out free gigabytes in small pieces, which the allocators would keep.
        for pool in pa.default_memory_pool(), pa.system_memory_pool():
            pool.release_unused()
        spaced = np.linspace(sizes.sweeps, sizes.burn_in, settings.draws, endpoint=False)
        kept = set(np.ceil(spaced).astype(int).tolist())
        for sweep in sweeps:
            chain.sweep()
            monitor.add(summary.turn())
            if sweep > sizes.burn_in:
                summary.add(keep_draw=sweep in kept)
            progress("sweep", sweep, sizes.sweeps)
        posterior = summary.posterior(negatives)
    form = f"bayes has rank {sizes.rank} and the {sources.scales[0].name} likelihood."
    notes = [form, monitor.note(sizes.burn_in)]
    return Trained(IndexedScorer(posterior, users, items), monitor.curves(), notes=notes)


def _with_described(trained: Vocabulary, features: Features | None) -> Vocabulary:
    """The trained ids, and then those that have only features."""
    if not features:
        return trained
    described = Vocabulary.of(features.ids[trained.encode(features.ids) == UNKNOWN])
    return Vocabulary(trained.ids.append(described.ids.drop("", errors="ignore")))


def _chain(
    problem: ShardedProblem,
    sources: Sources,
    rows: Shards,
    sizes: Sizes,
    features: tuple[np.ndarray, np.ndarray],
    jointly: bool,
    rng: np.random.Generator,
) -> Chain:
    device = arrays.as_tensors(problem.device)
    by_item = rows.transposed()
    sets = (Sets(rows.in_few()), Sets(by_item.in_few())) if device else (Sets(rows), Sets(by_item))
    users, items = (own[:count] for own, count in zip(features, problem.shape, strict=True))
    of_items, of_users = exposure_components(*sets, sizes.components, rng)
    item_side, known_of_items = Covariates.of(sets[1], of_users, items, users)
    # Only users are ever added later, and these components are as large as their covariates.
    item_side = replace(
        item_side, describer=replace(item_side.describer, projection=of_users[:0].copy())
    )
    del of_users
    user_side, known_of_users = Covariates.of(sets[0], of_items, users, items)
    groups = list(CovariateGroup)
    if jointly or problem.context.kind is Feedback.POSITIVES:
        # There the exposure set is an outcome, which a prior must not read.
        groups = [CovariateGroup.LEVEL, CovariateGroup.COUNT, CovariateGroup.FEATURES]
    parts = parts_of(user_side, item_side, sizes.rank, with_random=bool(problem.random))

    def side(own: Sets, covariates: Covariates, known: Shards, halves: list[Half]) -> Side:
        counts = own.shards.counts()
        block = partial(Block.of, known.width, sources.scales[0].cells, device)
        known = replace(known, workers=Workers(1)) if device else known
        blocks = known.changed(block, counts.cumsum() - counts)
        placed = list(zip(halves, spans_of(parts), strict=True))
        return Side(blocks, counts, covariates, covariates.columns(*groups), placed)

    sides = (
        side(sets[0], user_side, known_of_users, [part.users for part in parts]),
        side(sets[1], item_side, known_of_items, [part.items for part in parts]),
    )
    joint = JointExposure(sets, sizes.rank) if jointly else None
    return Chain(sources, sources.counts(rows), parts, sides, joint, rng)
