"""Render the page of an external validation, and draw its plots."""

from collections.abc import Mapping, Sequence

from matplotlib.ticker import PercentFormatter

from unskew.report.plots import INK, data_url, new_figure
from unskew.report.templates import render_template
from unskew.report.validation_commands import SiteFiles, evaluate_command
from unskew.results.site import SiteOptions
from unskew.results.validation import VERSIONS, Level, Validation, VariableShift
from unskew.safeguards.uploads import without_credentials
from unskew.stats.decision_curve import NetBenefit
from unskew.stats.wording import quoted, side_by_side

_BLUE = "#0b5cad"
_ORANGE = "#d97706"
_PALE_GREEN = "#e3f3e8"
_MOST_CLASSES = 6
_MOST_VARIABLES = 15
_MAX_LABEL_LENGTH = 22


def render_validation(validation: Validation, files: SiteFiles, options: SiteOptions) -> str:
    """Render the page. It shows only means over ten or more cases."""
    commonest = sorted(validation.levels, key=lambda level: -level.observed.value)[:_MOST_CLASSES]
    curves = {
        level.name: _calibration(level, validation.is_share) for level in commonest if level.curve
    }
    decisions = None
    if validation.decision_curves:
        decisions = _decision_curves(validation.decision_curves, validation.helps_between)
    return render_template(
        "tables/validation/page.html",
        found=validation,
        model=without_credentials(files.model_path),
        file=without_credentials(files.rows_path),
        versions=VERSIONS,
        quoted=quoted,
        side_by_side=side_by_side,
        most_variables=_MOST_VARIABLES,
        calibration_plots=curves,
        decision_plot=decisions,
        gaps_plot=_observed_shares(validation.gaps.variables[:_MOST_VARIABLES]),
        repeat=evaluate_command(files, options),
    )


def _calibration(level: Level, is_share: bool) -> str:
    figure, axes = new_figure(f"{level.name}: observed against predicted", 3.2)
    predicted = [point.at for point in level.curve]
    means = [point.mean for point in level.curve]
    axes.axline((predicted[0], predicted[0]), slope=1, color=INK, linewidth=0.8, linestyle="--")
    axes.vlines(predicted, [m.low for m in means], [m.high for m in means], _BLUE, linewidth=1)
    axes.plot(predicted, [mean.value for mean in means], "o-", color=_BLUE, markersize=4)

    ends = [*axes.get_xlim(), *axes.get_ylim()]
    limits = min(ends), max(ends)
    if is_share:
        limits = 0, min(1, max(ends))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=limits, ylim=limits, xlabel="Predicted", ylabel="Observed")
    axes.locator_params(nbins=5)
    return data_url(figure)


def _decision_curves(
    by_version: Mapping[str, Sequence[NetBenefit]], helps_between: Sequence[tuple[float, float]]
) -> str:
    figure, axes = new_figure("Net benefit, per 100 cases", 3.6)
    first = next(iter(by_version.values()))
    thresholds = [point.threshold for point in first]
    for (version, curve), colour in zip(by_version.items(), (_BLUE, _ORANGE), strict=False):
        benefits = [point.model for point in curve]
        axes.plot(thresholds, [100 * b.value for b in benefits], colour, label=VERSIONS[version])
        low, high = [100 * b.low for b in benefits], [100 * b.high for b in benefits]
        axes.fill_between(thresholds, low, high, color=colour, alpha=0.15, linewidth=0)

    treat_all = [100 * point.treat_all for point in first]
    axes.plot(thresholds, treat_all, color=INK, linewidth=1, linestyle="--", label="Treat all")
    axes.axhline(0, color=INK, linewidth=1, label="Treat none")
    for number, (low_end, high_end) in enumerate(helps_between):
        label = None if number else "It helps"
        axes.axvspan(low_end, high_end, color=_PALE_GREEN, zorder=0, label=label)

    top = 100 * max(point.model.high for curve in by_version.values() for point in curve)
    top = max(top, *treat_all, 0.01)
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.2 * top, 1.05 * top), xlabel="Risk threshold")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=5)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return data_url(figure)


def _observed_shares(variables: Sequence[VariableShift]) -> str:
    figure, axes = new_figure("How often each is observed", 1.3 + 0.22 * len(variables))
    there = [variable.observed_there for variable in variables]
    here = [variable.observed_here.value for variable in variables]
    rows = range(len(variables))
    axes.hlines(rows, there, here, color="#cbd5e1", zorder=0)
    axes.plot(there, rows, "o", color=_ORANGE, label="In training")
    axes.plot(here, rows, "D", color=_BLUE, markersize=4, label="Here")
    axes.set_yticks(rows, [variable.name[:_MAX_LABEL_LENGTH] for variable in variables])
    axes.set_ylim(len(variables) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=4)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return data_url(figure)
