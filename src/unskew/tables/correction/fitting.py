"""Fit any method to a table that has a random sample.

No random row is held out: all of them teach, and each also gets a cross-validated score.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from unskew.core.auto import AutoSettings, plan_budget
from unskew.core.fit_record import fit_and_record
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.core.task import AnyCandidate
from unskew.errors import DataError
from unskew.stats.blending import blend_weights
from unskew.stats.shift import rank_correlation
from unskew.tables.correction.bagging import Base, bagged
from unskew.tables.correction.correcting import learn_correction, only_given
from unskew.tables.correction.propensities import inverse_propensities
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelTraining, assign_folds, hold_out
from unskew.tables.ensemble import PanelEnsemble
from unskew.tables.fitter import HeldOut, PanelFitter
from unskew.tables.methods.blend import BlendedPredictor
from unskew.tables.methods.corrected import CorrectedPredictor, Correction, no_correction
from unskew.tables.methods.cross_fitted import CrossFitted
from unskew.tables.methods.listed import auto_members
from unskew.tables.metrics import true_class_probability
from unskew.tables.model import PanelModel, PanelRecord, sketches_of

_FOLDS = 5
_READ_THE_SCORE = "given", "corrected", "auto"
_PRIOR_OF_BLEND = {"corrected": 3.0, "pooled and corrected": 1.5, "uniform": 0.1}
"""Pseudo-counts. A model of the random rows alone must earn its weight."""
_MIN_SHARE_TO_POOL = 0.01
"""Fewer random rows than this, as a share of the table's, would not change a pooled model."""
_MIN_WEIGHT = 0.03
_FEWEST_CASES = 10


def fit_with_random(candidate: AnyCandidate, training: PanelTraining, job: Job) -> PanelModel:
    """Fit a candidate to the table, `training.rows`, and the sample, `training.validation`."""
    started = time.perf_counter()
    fits = _Fits(candidate, training, job)
    recipes: dict[str, Callable[[], CrossFitted]] = {
        "naive": fits.naive,
        "uniform": fits.uniform,
        "pooled": fits.pooled,
        "ips": fits.ips,
        "given": fits.given,
        "corrected": fits.corrected,
        "auto": fits.auto,
    }
    fitted = recipes.get(candidate.method.name, fits.recalibrated)()

    record = fits.record
    record.seconds = time.perf_counter() - started
    record.data_digest = training.digest
    if fitted.holds_rows:
        record.notes.append("It stores training rows, so treat it as you would them.")
    whole = PanelRecord(
        **dict(record),
        layout=fits.sample.layout,
        profile=fits.profile,
        validation=HeldOut(fits.sample, fitted.held_out).figures,
    )
    predictor = fitted.inner if job.refit else fitted
    return PanelModel(whole, predictor, sketches_of(training.with_validation_rows()))


def cross_fitted_scores(model: PanelModel) -> np.ndarray:
    """Return the scores that a comparison's model gave its random rows by cross-validation."""
    assert isinstance(model._predictor, CrossFitted)
    return model._predictor.held_out


class _Fits:
    """The methods, on one table and its random rows."""

    def __init__(self, candidate: AnyCandidate, training: PanelTraining, job: Job) -> None:
        self._candidate = candidate
        self._job = job
        self.table = training.rows
        self.sample = training.validation
        self.record = Record(
            method=candidate.method.name,
            label=candidate.label,
            task=self.table.task,
            settings=candidate.settings.model_dump(mode="json"),
            seed=job.seed,
            data_digest="",
            curves={},
            trials=[],
            seconds=0,
        )
        # Its range covers the random rows too, which are like those that it will score.
        profile = PanelProfile.of(training.with_validation_rows())
        self.profile = profile.model_copy(update={"rows": len(self.table)})

        layout = self.sample.layout
        if layout.score is not None and candidate.method.name not in _READ_THE_SCORE:
            self.sample = replace(self.sample, layout=layout.model_copy(update={"score": None}))
            self.record.notes.append(
                f"{candidate.label} does not read --score. given, corrected and auto do."
            )

    def naive(self) -> CrossFitted:
        return self._as_it_is(bagged(self.table, self.sample, self._job))

    def uniform(self) -> CrossFitted:
        return self._as_it_is(bagged(self.sample, self.sample, self._job.for_step("uniform")))

    def pooled(self) -> CrossFitted:
        return self._as_it_is(self._pooled())

    def ips(self) -> CrossFitted:
        weights = self.table.weights * inverse_propensities(self.table, self.sample, self.profile)
        weighted = replace(self.table, rows=self.table.rows.assign(weight=weights))
        effective = len(weighted) / np.mean(weighted.weights**2)
        self.record.notes.append(
            f"Weighted, the table's {len(weighted):,} rows are worth {effective:,.0f}. Weights "
            "mend only the bias that the columns explain."
        )
        return self._as_it_is(bagged(weighted, self.sample, self._job))

    def given(self) -> CrossFitted:
        rows = self.sample.rows
        agreement = rank_correlation(
            rows["score"].to_numpy(), self.sample.targets, rows["group"].to_numpy()
        )
        if agreement and agreement.value < -2.5 * agreement.standard_error:
            self.record.notes.append(
                "Random rows with higher scores have lower labels, and given keeps the scores' "
                "order. If lower is better in your model, negate the column."
            )
        correction, held_out = self._cross_validated(
            np.zeros(len(self.sample)), lambda rows, _: only_given(rows, self.profile)
        )
        return CrossFitted(CorrectedPredictor(None, self.profile, correction), held_out)

    def corrected(self) -> CrossFitted:
        base = bagged(self.table, self.sample, self._job)
        return self._described(self._corrected(base), base)

    def recalibrated(self) -> CrossFitted:
        """Fit any other method to the table as usual, and then correct its level and slope."""
        table = self.table[~self.table.shares_group_with(self.sample)]
        if table.rows["group"].nunique() < _FEWEST_CASES:
            raise DataError(
                f"Nearly all of the table's cases are in the random sample too, which leaves "
                f"{self._candidate.label} none to learn from. Use auto, which cross-validates."
            )
        training = hold_out(table, self._job.seed)
        fitter = PanelFitter(training, PanelProfile.of(training.rows))
        job = replace(self._job, refit=True)
        ensemble = partial(PanelEnsemble.of, fitter, job)
        record, fitted = fit_and_record(table.task, self._candidate, fitter, ensemble, job)
        self.record = record.model_copy(update={"notes": record.notes + self.record.notes})
        base = Base(fitted.predictor, fitted.problem.profile, fitted.predictor(self.sample.values))
        return self._described(self._corrected(base, by_columns=False), base)

    def auto(self) -> CrossFitted:
        """Blend corrected models of the table and of all rows with one of the random rows."""
        settings = self._candidate.settings
        assert isinstance(settings, AutoSettings)
        job = replace(self._job, refit=False, tuning=None)
        folds = PanelEnsemble(self.table, self.profile, job.seed).folds
        offered = auto_members(self.profile, 1)
        # Every fold must run, and the table's model gets half of the budget.
        share = settings.budget / (2 * len(folds))
        members, _, _ = plan_budget(offered, folds, share, job)
        if len(members) < len(offered):
            kept = ", ".join(member.candidate.label for member in members)
            self.record.notes.append(f"The budget of {settings.budget:g} s allows only {kept}.")
        base = bagged(self.table, self.sample, job, members)

        parts = {"corrected": self._corrected(base), "uniform": self.uniform()}
        if len(self.sample) >= _MIN_SHARE_TO_POOL * len(self.table):
            parts["pooled and corrected"] = self._corrected(self._pooled())
        return self._described(self._blend(parts), base)

    def _blend(self, parts: dict[str, CrossFitted]) -> CrossFitted:
        sample = self.sample
        scores = np.stack([part.held_out for part in parts.values()], axis=-1)
        columns = scores
        targets = sample.targets
        if sample.layout.classes:
            columns = true_class_probability(sample, scores)
            targets = np.ones(len(sample))
        prior = np.array([_PRIOR_OF_BLEND[name] for name in parts])
        information = sample.weights / np.mean(sample.weights**2)
        is_a_chance = not self.profile.is_regression
        weights = blend_weights(columns, targets, is_a_chance, information, prior)
        weights[weights < _MIN_WEIGHT] = 0
        weights /= weights.sum()

        listed = ", ".join(
            f"{name} {share:.0%}" for name, share in zip(parts, weights, strict=True)
        )
        self.record.notes.append(
            f"auto weighs {listed}, by cross-validation on {len(sample):,} random rows."
        )
        kept = [part.inner for part, weight in zip(parts.values(), weights, strict=True) if weight]
        blend = BlendedPredictor(kept, weights[weights > 0].tolist(), calibration=None)
        return CrossFitted(blend, scores @ weights)

    def _pooled(self) -> Base:
        return bagged(self.table + self.sample, self.sample, self._job.for_step("pooled"))

    def _as_it_is(self, base: Base) -> CrossFitted:
        predictor = CorrectedPredictor(base.predictor, base.profile, no_correction(self.profile))
        return CrossFitted(predictor, base.held_out)

    def _corrected(self, base: Base, by_columns: bool = True) -> CrossFitted:
        learn = partial(learn_correction, profile=self.profile, by_columns=by_columns)
        correction, held_out = self._cross_validated(base.held_out, learn)
        return CrossFitted(CorrectedPredictor(base.predictor, base.profile, correction), held_out)

    def _cross_validated(
        self, scores: np.ndarray, learn: Callable[[Panel, np.ndarray], Correction]
    ) -> tuple[Correction, np.ndarray]:
        """Learn a correction on all random rows, and correct each fold's scores without it."""
        sample = self.sample
        values = sample.values
        if sample.layout.score is not None:
            values = sample.values_and_score
        fold_of_row = assign_folds(sample, self._job.seed, _FOLDS)

        held_out = np.empty(scores.shape)
        for fold in np.unique(fold_of_row):
            inside = fold_of_row == fold
            correction = learn(sample[~inside], scores[~inside])
            held_out[inside] = correction(scores[inside], values[inside])
        return learn(sample, scores), held_out

    def _described(self, fitted: CrossFitted, base: Base) -> CrossFitted:
        """Note how far the correction moves the mean prediction, in the label's units."""
        layout = self.sample.layout
        before, after = (
            np.atleast_1d(self.sample.weights @ scores / len(scores))
            for scores in (base.held_out, fitted.held_out)
        )
        index = int(np.abs(after - before).argmax())
        subject = "the mean prediction"
        if layout.classes:
            subject = f"the mean chance of {layout.classes[index]!r}"
        form = ".1%"
        if self.profile.is_regression:
            form = ".4g"
        self.record.notes.append(
            f"The {len(self.sample):,} random rows move {subject} for them from "
            f"{before[index]:{form}} to {after[index]:{form}}."
        )
        return fitted
