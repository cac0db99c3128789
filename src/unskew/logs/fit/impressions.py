"""Fit any method net of position bias, and add the effects of context to it.

Under the position-based model, P(click) = examination[slot] · relevance. Dropping each unclicked
row with its posterior chance of not having been examined leaves a log with no position effect,
which every method can learn from as it is.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from unskew.core.search import Job
from unskew.errors import ConfigError
from unskew.logs.context.basis import Basis
from unskew.logs.context.effects import EffectRows, Effects, apply_link, subsample
from unskew.logs.context.model import ContextModel
from unskew.logs.data.baskets import repeated_share
from unskew.logs.data.context_columns import anyone
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.fit.cross_fitting import CROSS_FITTED
from unskew.logs.methods.bayes.covariates import feature_components
from unskew.logs.methods.learner import LogCandidate, ranks_only
from unskew.logs.position.estimation import estimate_examination
from unskew.logs.position.examination import Examination
from unskew.logs.serving.parts import RecommenderParts
from unskew.stats.glmm import Term, fit_terms

_MOST_CONTEXT_ROWS = 2_000_000
"""Effects of context are learnt from a sample of this size, which bounds their memory."""
_HABITUAL_REPEATS = 0.1
"""If more rows than this show a user an item again, the site allows that, and so do lists."""
_ITEM_COMPONENTS = 12
"""Principal components of the item features that may interact with context."""


def fit_impressions(
    train: Callable[[LogTraining, LogProfile], RecommenderParts],
    candidate: LogCandidate,
    training: LogTraining,
    profile: LogProfile,
    job: Job,
) -> RecommenderParts:
    """Wrap `train`, which knows no slots or requests. A log with neither goes straight to it."""
    started = time.perf_counter()
    context = training.context
    digest = training.digest
    examination = estimate_examination(training)
    if context.anonymous:
        training = _as_one_user(training)
    if not (examination or context.levels):
        return train(training, profile)

    only_counts = ranks_only(candidate, training)
    if only_counts and context.anonymous:
        raise ConfigError(
            f"{candidate.label} counts each item's users, and this log has no user ids. Give "
            "--user COLUMN, or use a method such as auto, bayes or ips."
        )
    examined, examined_random = _drop_unexamined(training, examination, job)
    parts = train(examined, LogProfile.of(examined.log))
    del examined  # the context model needs its memory
    parts = replace(parts, examination=examination, anonymous=context.anonymous)

    learnt_log = context_rows = training.log
    if job.refit:
        data = training.with_validation_rows()
        learnt_log = context_rows = data.log
        if data.random:
            context_rows = data.log + data.random
    if parts.reads_given:  # only the random rows have the user's scores
        random = training.random
        if job.refit:
            random = training.with_validation_rows().random
        assert random
        context_rows = random
    notes = []
    if examination:
        notes += examination.sentences
    if only_counts:
        notes.append(f"{candidate.label} only counts clicks, and ignores position and context.")
    elif context.levels:
        parts = replace(parts, context=_fit_context(parts, context_rows, context, job.seed))

    if training.random and CROSS_FITTED in parts.extras:
        # The dropped rows were never trained on, so their plain scores are held out too.
        scores = parts.base_scores(training.random)
        scores[examined_random] = parts.extras[CROSS_FITTED]
        scores = parts.as_shown(scores, training.random.to_frame(), context.levels)
        parts = parts.with_extras({CROSS_FITTED: scores})
    return _with_seen(parts, learnt_log).with_record(
        data_digest=digest,
        profile=LogProfile.of(learnt_log),
        offers_again=bool(repeated_share(learnt_log) > _HABITUAL_REPEATS),
        notes=notes + parts.record.notes,
        seconds=time.perf_counter() - started,
    )


def _as_one_user(training: LogTraining) -> LogTraining:
    """Without user ids, a log's users are only batches of requests, which a model must not fit."""

    def merge_users(rows: Interactions) -> Interactions:
        return replace(rows, users=anyone(len(rows)))

    training = replace(
        training, log=merge_users(training.log), validation=merge_users(training.validation)
    )
    if training.random:
        training = replace(training, random=merge_users(training.random))
    return training


def _drop_unexamined(
    training: LogTraining, examination: Examination | None, job: Job
) -> tuple[LogTraining, np.ndarray | slice]:
    """Sample which rows were examined. Return those, and their mask over the random rows."""
    if examination is None or (examination(training.log) == 1).all():
        return training, slice(None)
    relevance_of = _offset_relevance(training.log, examination)
    rng = np.random.default_rng(job.seed)

    def sample_examined(rows: Interactions) -> np.ndarray:
        # P(examined | no click) = e (1 − r) / (1 − e r)
        e = examination(rows)
        r = relevance_of(rows)
        examined = (rows.targets == 1) | (rng.random(len(rows)) * (1 - e * r) < e * (1 - r))
        return examined | (not examined.any())

    def annotate(rows: Interactions, remaining_doubt: np.ndarray | float) -> Interactions:
        """`prominence` is the slot's chance of examination, and `examination` what is left open."""
        prominence = examination(rows)
        extras = {
            **rows.extras,
            "prominence": prominence,
            "examination": np.full(len(rows), remaining_doubt, float),
        }
        if "propensity" in extras:  # a pair is now observed if it was shown and examined
            extras["propensity"] = extras["propensity"] * prominence
        return replace(rows, extras=extras)

    in_log = sample_examined(training.log)
    in_validation = sample_examined(training.validation)
    log = annotate(training.log, examination(training.log))
    unexamined = log[~in_log]
    if job.refit and training.validated_on == "log":  # only so that the model knows their ids
        unexamined += annotate(training.validation[~in_validation], 0)
    examined = replace(
        training,
        log=log[in_log],
        validation=annotate(training.validation[in_validation], 1),
        context=replace(training.context, unexamined=unexamined or None),
    )
    if not training.random:
        return examined, slice(None)
    in_random = sample_examined(training.random)
    return replace(examined, random=annotate(training.random[in_random], 1)), in_random


def _offset_relevance(
    log: Interactions, examination: Examination
) -> Callable[[Interactions], np.ndarray]:
    """Fit relevance by user and item offsets, which is enough to say what went unexamined."""
    users = Vocabulary.of(log.users)
    items = Vocabulary.of(log.items)
    item_term = Term(items.encode(log.items), len(items) + 1)
    user_term = Term(users.encode(log.users), len(users) + 1)
    intercept, _ = fit_terms(
        [item_term, user_term], log.targets, np.zeros(len(log)), True, examination(log)
    )

    def relevance(rows: Interactions) -> np.ndarray:
        item_offsets = item_term.effects[items.encode(rows.items)]
        user_offsets = user_term.effects[users.encode(rows.users)]
        return expit(intercept + item_offsets + user_offsets)

    return relevance


def _fit_context(
    parts: RecommenderParts, rows: Interactions, context: LogMetadata, seed: int
) -> ContextModel:
    """Fit the effects of context to what the scorer leaves unexplained."""
    rng = np.random.default_rng(seed)
    rows = rows[subsample(_MOST_CONTEXT_ROWS, len(rows), rng)]
    binary = rows.positive is not None
    items = parts.scores.items
    examination: np.ndarray | float = 1
    if parts.examination:
        examination = parts.examination(rows)
    observed = EffectRows(
        rows.extras,
        items.encode(rows.items) % (len(items) + 1),  # unknown items share the last effect
        rows.targets,
        binary,
        apply_link(parts.base_scores(rows), binary),
        examination,
    )

    components = feature_components(context.item_features, items, parts.scores.trained[1], rng)
    components = components[:, :_ITEM_COMPONENTS]
    if components.size:
        components /= np.float32(components[:, :1].std()) or 1
    effects = Effects.fit_context_only(Basis.of(rows.extras, context.levels), observed, components)
    rating_bounds = None
    if not binary:
        rating_bounds = parts.record.rating_bounds
    return ContextModel(context.levels, effects, rating_bounds)


def _with_seen(parts: RecommenderParts, log: Interactions) -> RecommenderParts:
    """Count every logged pair as seen, the unexamined ones too."""
    return replace(parts, scores=replace(parts.scores, seen=parts.scores.pairs_of(log)))
