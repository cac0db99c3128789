"""Carry out a FitPlan. This is the one place where fitting builds a Recommender.

Every route trains a scorer through the core's `fit` or `auto`, adds the planned parts to it, and
ends in `_finish`.
"""

from dataclasses import dataclass, replace

from unskew.core.fit_record import fit_and_record
from unskew.core.search import Job
from unskew.io import Conventions
from unskew.logs.data import splits
from unskew.logs.data.baskets import without_steps
from unskew.logs.data.fingerprint import fingerprint
from unskew.logs.data.observations import Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.splits import LogTraining
from unskew.logs.evaluation.list_evaluation import validation_results
from unskew.logs.fit.ensemble import AUTO_FOR_LOGS, LogEnsemble
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.fit.impressions import fit_impressions
from unskew.logs.fit.sharded import ShardedFitter, sharded_fingerprint
from unskew.logs.fit.sharded_als import ShardedAlsFitter
from unskew.logs.fit.topn import ListFitter
from unskew.logs.fit.topn_ensemble import ListEnsemble
from unskew.logs.fit.topn_rows import ListTraining, hold_out_for_lists, list_training_of
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.topn.als import ALS
from unskew.logs.model import Recommender
from unskew.logs.plan import FitPlan
from unskew.logs.scorers.kernels import one_blas_thread
from unskew.logs.scorers.time_effects import TimeEffects
from unskew.logs.serving.catalogue import with_stand_ins
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.serving.parts import RecommenderParts
from unskew.training.hardware import CPU

_ORDER_PREFIX = "lists/"
"""Among a record's `member_settings`, it marks those of the model that orders the lists."""


@dataclass(frozen=True)
class RecommenderBuilder:
    """Fits one candidate of a task: on a whole log, on a split, or on a log in shards."""

    task: str
    candidate: LogCandidate
    job: Job

    def fit_log(self, data: Observations) -> Recommender:
        """Choose the settings on held-out rows, and end on all rows."""
        plan = FitPlan.for_serving(self.candidate, data)
        seed = self.job.seed
        if plan.tuned_by_lists:
            parts = self._train_for_lists(hold_out_for_lists(data, seed))
        else:
            labelled = data
            if data.context.funnel:
                labelled = replace(data, log=without_steps(data.log))
            training = splits.hold_out(labelled, seed)
            final = replace(self, job=replace(self.job, refit=True))
            parts = final._train_for_labels(plan, training, LogProfile.of(training.log))
        if plan.order_budget:
            parts = self._add_order(parts, plan, hold_out_for_lists(data, seed))
        return _finish(parts.with_extras(fingerprint(data)), plan, data)

    def fit_split(self, training: LogTraining, profile: LogProfile) -> Recommender:
        """Fit for a comparison. The model keeps held-out scores for the verdict to choose by."""
        plan = FitPlan.for_comparison(self.candidate, training)
        seed = self.job.seed
        if plan.tuned_by_lists:
            parts = self._train_for_lists(list_training_of(training, seed))
            parts = parts.with_record(data_digest=training.digest)
        else:
            parts = self._train_for_labels(plan, training, profile)
            if plan.refits_on_validation:
                parts = self._refit(parts, plan, training, profile)
        if plan.order_budget:
            parts = self._add_order(parts, plan, list_training_of(training, seed))
        return _finish(parts.with_extras(fingerprint(training)), plan, training)

    def fit_shards(self, data: ShardedLog) -> Recommender:
        """Fit bayes or als where the rows lie. Such a model has a scorer and no further part."""
        # The workers share each sweep, so trials come one at a time, and on no GPU.
        job = replace(self.job, workers=None)
        if self.job.workers:
            job = replace(job, device=CPU, auto_device=False)
        fitter: LogFitter
        if self.candidate.method is ALS:
            fitter = ShardedAlsFitter(data, job)
        else:
            fitter = ShardedFitter(data)
            job = replace(job, tuning=None)
        parts = replace(self, job=job)._train(fitter)
        if data.task == "rating" and "time" in data.unsharded.log.extras:
            note = "The log was read in shards, so its times only order repeated ratings."
            parts = parts.with_record(notes=[*parts.record.notes, note])
        if job.device != self.job.device:
            note = "The workers shared this fit on their CPUs. For a GPU, fit it without workers."
            parts = parts.with_record(notes=[*parts.record.notes, note])
        plan = FitPlan.for_serving(self.candidate, data.unsharded)
        return _finish(parts.with_extras(sharded_fingerprint(data)), plan, data.unsharded)

    def _train(self, fitter: LogFitter) -> RecommenderParts:
        def make_ensemble() -> LogEnsemble | ListEnsemble:
            if isinstance(fitter, ListFitter):
                return ListEnsemble(fitter, self.job)
            return LogEnsemble(fitter)

        record, fitted = fit_and_record(self.task, self.candidate, fitter, make_ensemble, self.job)
        return fitter.parts(record, fitted)

    def _train_for_lists(self, training: ListTraining) -> RecommenderParts:
        """A top-N model always ends on the validation rows, since a user's latest say most."""
        job = replace(self.job, refit=True)
        fitter = ListFitter(training, LogProfile.of(training.log), job)
        with one_blas_thread():
            return replace(self, job=job)._train(fitter)

    def _train_for_labels(
        self, plan: FitPlan, training: LogTraining, profile: LogProfile
    ) -> RecommenderParts:
        """Train a scorer by a loss on labels, with any parts for position, context and time."""

        def train(rows: LogTraining, rows_profile: LogProfile) -> RecommenderParts:
            return self._train(LogFitter(rows, rows_profile))

        parts = fit_impressions(train, self.candidate, training, profile, self.job)
        if not plan.time_effects:
            return parts
        rows = training.log
        if self.job.refit:
            rows = training.with_validation_rows().log
        users, items = parts.encode(rows.users, rows.items)
        residuals = rows.labels - parts.scores.scorer(users, items)
        time_effects = TimeEffects.fit(users, items, rows.extras["time"], residuals)
        return replace(parts, time_effects=time_effects)

    def _refit(
        self, searched: RecommenderParts, plan: FitPlan, training: LogTraining, profile: LogProfile
    ) -> RecommenderParts:
        """Train the chosen settings on the validation rows too, and keep the search's results."""
        final = replace(
            self,
            candidate=self.candidate.with_fixed_settings(searched.record.settings),
            job=replace(self.job, refit=True, tuning=None),
        )
        parts = final._train_for_labels(plan, training, profile)
        return parts.with_extras(validation_results(searched, training)).with_record(
            trials=searched.record.trials,
            curves=searched.record.curves,
            kept=searched.record.kept,
            seconds=searched.record.seconds + parts.record.seconds,
        )

    def _add_order(
        self, parts: RecommenderParts, plan: FitPlan, training: ListTraining
    ) -> RecommenderParts:
        """Fit `auto` for lists, and let it order the model's lists."""
        memory = self.job.memory.within(_ORDER_PREFIX)
        builder = replace(
            self,
            candidate=AUTO_FOR_LOGS.candidate({"budget": plan.order_budget}),
            job=replace(self.job, tuning=None, memory=memory).for_step("lists"),
        )
        order = builder._train_for_lists(training)
        notes = [
            note.replace("auto weighs", "To order lists, auto weighs")
            for note in order.record.notes
        ]
        order_settings = {
            _ORDER_PREFIX + label: values for label, values in order.record.member_settings.items()
        }
        parts = replace(parts, order=order.scores).with_extras(order.extras)
        return parts.with_record(
            notes=parts.record.notes + notes,
            seconds=parts.record.seconds + order.record.seconds,
            member_settings=parts.record.member_settings | order_settings,
            picks_positive=order.record.positive,
        )


def _finish(
    parts: RecommenderParts, plan: FitPlan, data: Observations | LogTraining
) -> Recommender:
    """Add what the model needs to show items and to read more rows as its log was read."""
    context = data.context
    if context.item_table is not None:
        parts = replace(parts, item_table=ItemTable.from_features(context.item_table))
    if "score" in parts.record.columns and not parts.reads_given:
        note = f"{parts.record.label} does not read --score. given, corrected and auto do."
        parts = parts.with_record(notes=[*parts.record.notes, note])
    parts = parts.with_record(
        goal=plan.scores_goal,
        dates=context.dates,
        dated=context.dated,
        conventions=Conventions(**context.conventions),
        dropped_features=list(context.dropped_features),
    )
    if context.item_features and context.item_features.words():
        parts = with_stand_ins(parts)
    return Recommender(_hide_random_rows(parts, data))


def _hide_random_rows(
    parts: RecommenderParts, data: Observations | LogTraining
) -> RecommenderParts:
    """Leave a random row's item out of its user's lists."""
    # A log that only ranks may have sampled negatives here. In a funnel, a view hides nothing.
    only_positives = data.only_ranks or data.context.funnel
    if isinstance(data, LogTraining):
        data = data.with_validation_rows()
    rows = data.random
    if not rows or data.context.anonymous:
        return parts
    if only_positives:
        rows = rows[rows.targets == 1]
    ranking = parts.list_ranking
    return parts.with_list_ranking(replace(ranking, sampled=ranking.pairs_of(rows)))
