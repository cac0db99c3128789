"""Validate a saved model on another site's rows."""

from dataclasses import replace

import numpy as np

from unskew.core.search import Job
from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.results.site import SiteOptions
from unskew.results.validation import Validation
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.curves import BootstrapMeans
from unskew.stats.decision_curve import decision_curve, helpful_ranges, thresholds_for
from unskew.stats.estimate import Estimate, Table
from unskew.stats.metrics import measure
from unskew.tables.data.panel import Layout, Panel
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.methods.recalibrated import RecalibratedPredictor, fit_recalibration
from unskew.tables.metrics import metrics_for, to_scored
from unskew.tables.model import PanelModel, scores_of, sketches_of
from unskew.tables.validation import wording
from unskew.tables.validation.gaps import compare_gaps, describe_gaps
from unskew.tables.validation.levels import measure_levels
from unskew.tables.validation.overlap import share_learnt
from unskew.tables.validation.remedies import recalibrated_scores, refitted_scores
from unskew.tables.validation.site import Site, read_site, refit_roles
from unskew.tables.validation.verdict import Evidence, decide, shortage

_ADVISED_VERSION = {"recalibrate": "recalibrated", "refit": "refitted"}


def validate(
    model: PanelModel, source: Source, outcomes: Source | None, options: SiteOptions, job: Job
) -> tuple[Validation, PanelModel]:
    """Return the findings, and the model as it reads this site, recalibrated if that is asked."""
    record = model._record
    site = read_site(source, outcomes, record.layout, record.profile, options)
    rows = site.rows
    warnings = site.warnings + _overlap_warnings(model, site, options.force)
    local_record = record.model_copy(update={"layout": rows.layout})
    local = PanelModel(local_record, model._predictor, model._sketches)
    gaps = compare_gaps(rows, record.profile)
    must_convert = bool(gaps.other_units) and not options.force
    if options.force:
        warnings += [f"{doubt}." for doubt in gaps.other_units.values()]
    if must_convert and options.recalibrate:
        raise DataError(
            f"{site.origin} seems to have {next(iter(gaps.other_units))!r} in other units or "
            "codes, which no recalibration mends. Convert it, or give --drop or --force."
        )

    scores = {"as_is": scores_of(local, rows).astype(np.float64)}
    if not (must_convert or shortage(rows)):
        scores["recalibrated"] = recalibrated_scores(rows, scores["as_is"], job.seed)
        scores["refitted"] = refitted_scores(rows, job)
    scored = {version: to_scored(rows, values) for version, values in scores.items()}

    metrics = metrics_for(rows)
    draws = resample(scored["as_is"].n_users)
    figures = {version: measure(each, metrics, draws, True) for version, each in scored.items()}
    if rows.binary and "recalibrated" in figures:  # only the folds' noise would change a ranking
        figures["recalibrated"] |= {name: figures["as_is"][name] for name in ("auc", "auprc")}
    estimates = {
        version: {name: figure.estimate("cases") for name, figure in by_name.items()}
        for version, by_name in figures.items()
    }
    is_share = not record.profile.is_regression
    evidence = Evidence(
        rows=rows,
        ranking=estimates["as_is"]["auc"] if is_share else _correlation(rows, scores["as_is"]),
        levels=measure_levels(rows, scores["as_is"]),
        slope=calibration_slope(scored["as_is"], is_share),
        refit_gain=_refit_gain(figures),
        loss=_loss(estimates, record.validation),
    )
    if not must_convert:
        warnings += _reversal_warnings(evidence, site.origin, is_stated=bool(options.positive))
    outcome = "convert" if must_convert else decide(evidence)

    curves = {}
    helps_between = []
    decisions = []
    if rows.binary:
        advised = _ADVISED_VERSION.get(outcome, "as_is")
        thresholds = thresholds_for(scored[advised])
        curves = {
            version: decision_curve(scored[version], thresholds) for version in ("as_is", advised)
        }
        helps_between = helpful_ranges(curves[advised])
        decisions = wording.decisions(helps_between, advised)

    unexplained = [name for name in site.unused if name not in map(str, options.drop)]
    validation = Validation(
        outcome=outcome,
        answer=wording.answer(outcome, evidence, metrics[0], estimates, gaps.other_units),
        findings={
            "discrimination": wording.discrimination(
                evidence, metrics[0], estimates, record.validation
            ),
            "calibration": wording.calibration(evidence),
            "decisions": decisions,
            "gaps": describe_gaps(gaps, unexplained),
        },
        warnings=warnings,
        rows=len(rows),
        cases=scored["as_is"].n_users,
        metrics=estimates,
        titles={metric.name: metric.title for metric in metrics},
        at_home=record.validation,
        levels=evidence.levels,
        slope=evidence.slope,
        decision_curves=curves,
        helps_between=helps_between,
        gaps=gaps,
        reads_file_as_is=_inputs(rows.layout) == _inputs(record.layout),
        refit_roles=refit_roles(site, options),
    )
    if options.recalibrate:
        local = _recalibrated(local, rows, scores["as_is"])
    return validation, local


def _overlap_warnings(model: PanelModel, site: Site, force: bool) -> list[str]:
    share = share_learnt(model, site.rows)
    if not share:
        return []
    finding = f"The model has learnt from about {share:.0%} of these rows, which flatters it."
    if not force:
        raise DataError(f"{site.origin}: {finding} Give rows that it has not seen, or --force.")
    return [f"{finding} This is no external validation."]


def _reversal_warnings(evidence: Evidence, origin: str, is_stated: bool) -> list[str]:
    """Ask what is positive if the model ranks cases backwards, unless the user has said."""
    layout = evidence.rows.layout
    if not layout.positive or evidence.ranking.high >= evidence.chance:
        return []
    finding = (
        f"The model gives lower risks to the cases with {layout.event} (AUROC "
        f"{evidence.ranking.value:.2f}), as if the label were coded the other way round."
    )
    if not is_stated:
        raise ConfigError(f"{origin}: {finding} Say what is positive here with --positive.")
    return [f"{finding} Check --positive."]


def _refit_gain(figures: dict[str, dict[str, Resampled]]) -> Estimate | None:
    """Return what a refit gains beyond a recalibration: in AUROC, or as a share of RMSE."""
    if "refitted" not in figures:
        return None
    refitted, recalibrated = figures["refitted"], figures["recalibrated"]
    if "auc" in refitted:
        return refitted["auc"].gain_over(recalibrated["auc"], True).estimate("cases")
    gain = refitted["rmse"].gain_over(recalibrated["rmse"], False)
    return replace(gain, values=gain.values / (recalibrated["rmse"].value or 1)).estimate("cases")


def _loss(estimates: Table, at_home: dict[str, float]) -> float | None:
    """Return how much worse the recalibrated model does here, in the terms of `_refit_gain`."""
    here = estimates.get("recalibrated", {})
    if "auc" in at_home and here:
        return at_home["auc"] - here["auc"].value
    if "rmse" in at_home and here:
        return 1 - at_home["rmse"] / (here["rmse"].value or 1)
    return None


def _correlation(rows: Panel, scores: np.ndarray) -> Estimate:
    means = BootstrapMeans(rows.rows["group"].to_numpy(str), rows.weights)
    every_row = np.ones(len(rows), np.bool_)
    x, y = scores - scores.mean(), rows.targets - rows.targets.mean()
    of_x, of_y, of_xx, of_yy, of_xy = (means.of(v, every_row) for v in (x, y, x * x, y * y, x * y))
    covariance = of_xy.values - of_x.values * of_y.values
    variances = (of_xx.values - of_x.values**2) * (of_yy.values - of_y.values**2)
    return replace(of_x, values=covariance / np.sqrt(variances.clip(1e-300))).estimate("cases")


def _inputs(layout: Layout) -> Layout:
    """Keep only what `predict` reads by."""
    missing = {name: codes for name, codes in layout.missing.items() if name != str(layout.label)}
    about_labels: dict[str, object] = {
        "label": None,
        "positive": None,
        "label_codes": {},
        "group": None,
    }
    return layout.model_copy(update=about_labels | {"missing": missing})


def _recalibrated(model: PanelModel, rows: Panel, scores: np.ndarray) -> PanelModel:
    note = f"Its level and slope were recalibrated on {len(rows):,} rows of another site."
    record = model._record.model_copy(update={"notes": [*model._record.notes, note]})
    predictor = RecalibratedPredictor(model._predictor, fit_recalibration(rows, scores))
    return PanelModel(record, predictor, [*model._sketches, *sketches_of(rows)])
