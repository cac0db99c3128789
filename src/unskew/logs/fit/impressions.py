"""Fit any method net of position, and add the effects of context to it.

Dropping each unclicked row with the chance that it was never looked at leaves a log with no
position effect, which every method can learn from as it is.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from unskew.core.search import Job
from unskew.errors import ConfigError
from unskew.logs.context.basis import Basis
from unskew.logs.context.effects import Effects, Rows, at_most, on_their_scale
from unskew.logs.data.context_columns import anyone
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.fit.cross_fitting import CROSS_FITTED
from unskew.logs.impression_model import ImpressionModel, Impressions
from unskew.logs.methods.bayes.covariates import feature_components
from unskew.logs.methods.learner import LogCandidate, ranks_only
from unskew.logs.model import Recommender
from unskew.logs.position.examination import Examination, examination_of
from unskew.stats.glmm import Term, fit_terms

_MOST_ROWS = 2_000_000
"""Effects of context are learnt from a sample of this size, which bounds their memory."""
_TRAITS = 12


def fit_impressions(
    fit: Callable[[LogCandidate, LogTraining, LogProfile, Job], Recommender],
    candidate: LogCandidate,
    training: LogTraining,
    profile: LogProfile,
    job: Job,
) -> Recommender:
    """`fit` knows nothing of slots or requests. A log that has neither goes straight to it."""
    started, context, digest = time.perf_counter(), training.context, training.digest
    examination = examination_of(training)
    if context.anonymous:
        training = _changed(training, lambda rows: replace(rows, users=anyone(len(rows))))
    if not (examination or context.levels):
        return fit(candidate, training, profile, job)

    counts = ranks_only(candidate, context.kind)
    if counts and context.anonymous:
        raise ConfigError(
            f"{candidate.label} counts each item's users, and this log has no user ids. Give "
            "--user COLUMN, or use a method such as auto, bayes or ips."
        )
    examined, kept = _net_of_position(training, examination, job)
    model = fit(candidate, examined, LogProfile.of(examined.log), job)
    del examined
    everything = training.with_validation_rows()
    whole = everything.log + everything.random if everything.random else everything.log
    notes = examination.sentences if examination else []
    if counts:
        notes.append(f"{candidate.label} only counts clicks, and ignores position and context.")
    effects = None
    if context.levels and not counts:
        effects = _effects(model, whole if job.refit else training.log, training, examination, job)
    parts = Impressions(context.levels if effects else {}, context.anonymous, examination, effects)
    found = ImpressionModel.around(model, parts)
    learnt = everything.log if job.refit else training.log
    found._mark_seen(learnt)
    if training.random and CROSS_FITTED in model._extras:
        scores = _scores(model, training.random)
        scores[kept] = model._extras[CROSS_FITTED]
        found._extras[CROSS_FITTED] = found._as_shown(
            scores, training.random.to_frame(), context.levels
        )
    found._record = model._record.model_copy(
        update={
            "data_digest": digest,
            "profile": LogProfile.of(learnt),
            "notes": notes + model._record.notes,
            "seconds": time.perf_counter() - started,
        }
    )
    return found


def _changed(training: LogTraining, change: Callable[[Interactions], Interactions]) -> LogTraining:
    log, validation = change(training.log), change(training.validation)
    random = change(training.random) if training.random else None
    return replace(training, log=log, random=random, validation=validation)


def _net_of_position(
    training: LogTraining, examination: Examination | None, job: Job
) -> tuple[LogTraining, np.ndarray | slice]:
    """The rows that were probably looked at, and which of the random ones those are."""
    if examination is None or (examination(training.log) == 1).all():
        return training, slice(None)
    relevance, rng = _rough_relevance(training.log, examination), np.random.default_rng(job.seed)

    def looked_at(rows: Interactions) -> np.ndarray:
        chance, liked = examination(rows), relevance(rows)
        kept = (rows.targets == 1) | (
            rng.random(len(rows)) * (1 - chance * liked) < chance * (1 - liked)
        )
        return kept | (not kept.any())

    def marked(rows: Interactions, chance: np.ndarray | float) -> Interactions:
        """`chance` is what stays in doubt about these rows. Their slots' own is `prominence`."""
        own = examination(rows)
        extras = {
            **rows.extras,
            "prominence": own,
            "examination": np.full(len(rows), chance, float),
        }
        if "propensity" in extras:  # a pair is now observed if it was shown and looked at
            extras["propensity"] = extras["propensity"] * own
        return replace(rows, extras=extras)

    log, validation, random = training.log, training.validation, training.random
    log, seen, held = marked(log, examination(log)), looked_at(log), looked_at(validation)
    missed = log[~seen]
    if job.refit and training.validated_on == "log":  # only so that the model knows their ids
        missed += marked(validation[~held], 0)
    kept = looked_at(random) if random else slice(None)
    return replace(
        training,
        log=log[seen],
        random=marked(random[np.asarray(kept)], 1) if random else None,
        validation=marked(validation[held], 1),
        context=replace(training.context, unexamined=missed or None),
    ), kept


def _rough_relevance(
    log: Interactions, examination: Examination
) -> Callable[[Interactions], np.ndarray]:
    """By offsets alone. It only says how likely an unclicked row is to have been missed."""
    users, items = Vocabulary.of(log.users), Vocabulary.of(log.items)
    of_items = Term(items.encode(log.items), len(items) + 1)
    of_users = Term(users.encode(log.users), len(users) + 1)
    level, _ = fit_terms(
        [of_items, of_users], log.targets, np.zeros(len(log)), True, examination(log)
    )
    return lambda rows: expit(
        level
        + of_items.effects[items.encode(rows.items)]
        + of_users.effects[users.encode(rows.users)]
    )


def _scores(model: Recommender, rows: Interactions) -> np.ndarray:
    return model._scorer(model._users.encode(rows.users), model._items.encode(rows.items))


def _effects(
    model: Recommender,
    rows: Interactions,
    training: LogTraining,
    examination: Examination | None,
    job: Job,
) -> Effects:
    rng, context, items = np.random.default_rng(job.seed), training.context, model._items
    rows, binary = rows[at_most(_MOST_ROWS, len(rows), rng)], rows.positive is not None
    traits = feature_components(context.item_features, items, model._trained[1], rng)[:, :_TRAITS]
    given = Rows(
        rows.extras,
        items.encode(rows.items) % (len(items) + 1),
        rows.targets,
        binary,
        on_their_scale(_scores(model, rows), binary),
        examination(rows) if examination else 1,
    )
    traits /= np.float32(traits[:, :1].std() if traits.size else 1) or 1
    return Effects.of_context(Basis.of(rows.extras, context.levels), given, traits)
