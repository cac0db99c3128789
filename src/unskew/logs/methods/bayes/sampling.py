"""Set the sampler up on a log in shards, run it, and summarise its draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import NamedTuple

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
from unskew.logs.methods.bayes.convergence import ConvergenceMonitor
from unskew.logs.methods.bayes.covariates import (
    CovariateGroup,
    Covariates,
    exposure_components,
    feature_components,
)
from unskew.logs.methods.bayes.exposure_sets import ExposureSets
from unskew.logs.methods.bayes.joint_exposure import JointExposure
from unskew.logs.methods.bayes.layout import PartSide, column_spans, model_parts
from unskew.logs.methods.bayes.propensity_residuals import PropensityResiduals
from unskew.logs.methods.bayes.settings import BayesSettings, Sizes, negatives_per_row, sizes_of
from unskew.logs.methods.bayes.side import Side
from unskew.logs.methods.bayes.sources import Sources
from unskew.logs.methods.bayes.summary import Summary
from unskew.logs.methods.bayes.sweep import Block
from unskew.logs.methods.bayes.warm_start import warm_start
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import ShardedProblem
from unskew.progress import Progress
from unskew.training.workers import Workers, single_threaded_blas


@dataclass(eq=False)
class _State:
    """What a checkpoint saves."""

    chain: Chain
    summary: Summary
    monitor: ConvergenceMonitor
    device: torch.device

    changing = "chain", "summary", "monitor"


class PreparedLog(NamedTuple):
    """A log with the columns that the sampler reads."""

    problem: ShardedProblem
    propensities: PropensityResiduals | None


def sample_posterior(
    prepared: PreparedLog,
    settings: BayesSettings,
    progress: Progress,
    jointly: bool = False,
    start: IndexedScorer | None = None,
) -> Trained[IndexedScorer]:
    """Fit `bayes`. With `jointly`, the factors also explain which pairs were logged.

    The chain begins at `start`, if that is a posterior of the same model.
    """
    problem, propensities = prepared
    del prepared
    rng = np.random.default_rng(problem.seed)
    context = problem.context
    sizes = sizes_of(problem, settings)
    with single_threaded_blas():
        users = _with_cold_ids(problem.users, context.user_features)
        items = _with_cold_ids(problem.items, context.item_features)
        user_features = feature_components(context.user_features, users, len(problem.users), rng)
        item_features = feature_components(context.item_features, items, len(problem.items), rng)

        progress("preparing the sampler", 0, None)
        negatives = negatives_per_row(problem, settings)
        sources, rows = Sources.of(problem, settings.likelihood, negatives)
        problem = replace(problem, log=rows)  # which frees the rows as they were read
        chain = _build_chain(problem, sources, sizes, user_features, item_features, jointly, rng)
        is_warm = start is not None and warm_start(chain, problem, start, rng)
        burn_in = sizes.burn_in(is_warm)
        summary = Summary(chain, user_features, item_features, propensities, rng)
        monitor = ConvergenceMonitor(chain, rng)
        state = _State(chain, summary, monitor, problem.device)
        sweeps = _remaining_sweeps(problem, state, settings, jointly, is_warm)
        del problem, rows
        # Reading and sharding free gigabytes in small pieces, which the allocators would keep.
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()

        spaced = np.linspace(sizes.sweeps, burn_in, settings.draws, endpoint=False)
        saved_sweeps = set(np.ceil(spaced).astype(int).tolist())
        for sweep in sweeps:
            chain.sweep()
            monitor.record()
            if sweep > burn_in:
                summary.add(save_draw=sweep in saved_sweeps)
            progress("sweep", sweep, sizes.sweeps)
        posterior = summary.posterior()

    notes = [
        f"bayes has rank {sizes.rank} and the {sources.scales[0].name} likelihood.",
        monitor.note(burn_in),
    ]
    return Trained(IndexedScorer(posterior, users, items), monitor.curves(), notes=notes)


def _with_cold_ids(trained: Vocabulary, features: Features | None) -> Vocabulary:
    """Append the ids that have features but no rows."""
    if not features:
        return trained
    cold = Vocabulary.of(features.ids[trained.encode(features.ids) == UNKNOWN])
    return Vocabulary(trained.ids.append(cold.ids.drop("", errors="ignore")))


def _remaining_sweeps(
    problem: ShardedProblem,
    state: _State,
    settings: BayesSettings,
    jointly: bool,
    is_warm: bool,
) -> Iterator[int]:
    """Number the sweeps from 1, or resume them from a checkpoint of the same fit."""
    n_sweeps = sizes_of(problem, settings).sweeps
    if not problem.checkpoints:
        return iter(range(1, n_sweeps + 1))
    feature_digests = [table.digest for table in problem.context.tables().values()]
    identity = problem.log.digest(
        feature_digests, settings, jointly, problem.seed, problem.device.type
    )
    if is_warm:
        identity += sha256(arrays.to_numpy(state.chain.items.vectors).tobytes()).hexdigest()
    return problem.checkpoints.sweeps(n_sweeps, state, identity)


def _build_chain(
    problem: ShardedProblem,
    sources: Sources,
    sizes: Sizes,
    user_features: np.ndarray,
    item_features: np.ndarray,
    jointly: bool,
    rng: np.random.Generator,
) -> Chain:
    rows = problem.log
    device = arrays.tensor_device(problem.device)
    user_sets = ExposureSets(rows)
    item_sets = ExposureSets(rows.transposed())
    if device:
        user_sets = ExposureSets(user_sets.shards.coalesce_for_gpu())
        item_sets = ExposureSets(item_sets.shards.coalesce_for_gpu())

    n_users, n_items = problem.shape
    user_features = user_features[:n_users]
    item_features = item_features[:n_items]
    item_components, user_components = exposure_components(
        user_sets, item_sets, sizes.components, rng
    )
    item_covariates, item_shards = Covariates.of(
        item_sets, user_components, item_features, user_features
    )
    # Items are never folded in, so their projection, which has a row for each user, can be freed.
    item_covariates = replace(
        item_covariates,
        encoder=replace(item_covariates.encoder, projection=user_components[:0].copy()),
    )
    del user_components
    user_covariates, user_shards = Covariates.of(
        user_sets, item_components, user_features, item_features
    )

    prior_groups = list(CovariateGroup)
    if jointly or problem.context.kind is Feedback.POSITIVES:
        # The exposure set is then an outcome, which a prior must not read.
        prior_groups = [CovariateGroup.INTERCEPT, CovariateGroup.COUNT, CovariateGroup.FEATURES]
    parts = model_parts(
        user_covariates, item_covariates, sizes.rank, with_random=bool(problem.random)
    )

    def build_side(
        sets: ExposureSets, covariates: Covariates, shards: Shards, part_sides: list[PartSide]
    ) -> Side:
        row_counts = sets.shards.counts()
        if device:
            shards = replace(shards, workers=Workers(1))
        to_block = partial(Block.of, shards.width, sources.scales[0].n_cells, device)
        return Side(
            blocks=shards.transform(to_block, row_counts.cumsum() - row_counts),
            row_counts=row_counts,
            covariates=covariates,
            prior_covariates=covariates.columns(*prior_groups),
            parts=list(zip(part_sides, column_spans(parts), strict=True)),
        )

    users = build_side(user_sets, user_covariates, user_shards, [part.users for part in parts])
    items = build_side(item_sets, item_covariates, item_shards, [part.items for part in parts])
    joint = None
    if jointly:
        joint = JointExposure((user_sets, item_sets), sizes.rank)
    return Chain(sources, sources.count_by_cell(rows), parts, users, items, joint, rng)
