"""Draw the diagnostics of multiple imputation, tipping points, and a population's weights."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from unskew.report.plots import INK, Plots, data_url, new_figure
from unskew.results.imputed import DrawnColumn
from unskew.results.population import BIASES, HEADINGS, Balance
from unskew.results.tipping import Tipping, interval_margin
from unskew.stats.estimate import Estimate

_BLUE = "#0b5cad"
_ORANGE = "#d97706"
_PALE_ORANGE = "#fde7c7"
_MAX_CHAINS = 20
_MAX_LABEL_LENGTH = 18


def distributions(column: DrawnColumn) -> str:
    """Draw a column's observed values against its imputed ones."""
    figure, axes = new_figure(f"{column.name}: observed and imputed", 2.4)
    if column.is_categorical:
        rows = np.arange(len(column.bins))
        axes.barh(rows - 0.2, column.observed, height=0.4, color=_BLUE, label="Observed")
        axes.barh(rows + 0.2, column.imputed, height=0.4, color=_ORANGE, label="Imputed")
        axes.set_yticks(rows, [str(name)[:_MAX_LABEL_LENGTH] for name in column.bins])
        axes.invert_yaxis()
        axes.set_xlabel("Share of values")
        figure.set_figheight(max(2.4, 1.2 + 0.2 * len(rows)))
    else:
        axes.stairs(column.observed, column.bins, color=_BLUE, linewidth=1.5, label="Observed")
        axes.stairs(column.imputed, column.bins, color=_ORANGE, linewidth=1.5, label="Imputed")
        axes.set_ylabel("Share of values")
        axes.locator_params(axis="x", nbins=5)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return data_url(figure)


def balance(rows: Sequence[Balance]) -> str:
    """Draw how far the table is from the population in each term, before and after weighting."""
    figure, axes = new_figure("The table less the population", 1.5 + 0.22 * len(rows))
    before, after = zip(*(row.differences for row in rows), strict=True)
    positions = range(len(rows))
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.hlines(positions, before, after, color=_PALE_ORANGE, zorder=0)
    axes.plot(before, positions, "o", color=_ORANGE, label="Before")
    axes.plot(after, positions, "D", color=_BLUE, markersize=4, label="After weighting")
    axes.set_yticks(positions, [row.term[: _MAX_LABEL_LENGTH + 6] for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("Standard deviations")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return data_url(figure)


def ways(name: str, figures: Mapping[str, Estimate]) -> str:
    """Draw one quantity by each way of estimating it."""
    estimates = {HEADINGS[way]: figure for way, figure in figures.items() if way not in BIASES}
    return Plots().intervals(estimates, name)


def traces(column: DrawnColumn) -> str:
    """Draw the mean imputed value by iteration, for each chain and over all chains."""
    figure, axes = new_figure(f"{column.name}: mean of the imputed values", 2.4)
    trace = np.array(column.trace)  # (chains, iterations)
    iterations = np.arange(1, trace.shape[1] + 1)
    axes.plot(iterations, trace[:_MAX_CHAINS].T, color=_ORANGE, linewidth=0.6, alpha=0.5)
    axes.plot(iterations, trace.mean(0), color=INK, linewidth=1.8)

    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_xlabel("Iteration")
    return data_url(figure)


def tipping(analysis: Tipping) -> str:
    """Draw a term's estimate against the shifts, and shade where its conclusion changes."""
    subject = f"{analysis.ratio} for {analysis.term}" if analysis.ratio else analysis.term
    figure, axes = new_figure(f"{subject}, as the missing values are shifted", 3.4)
    axes.set_xlabel(f"Shift of {analysis.columns[0]}\nin {analysis.units[0]}")
    if len(analysis.columns) == 1:
        handles = _draw_curve(axes, analysis)
    else:
        handles = _draw_contours(axes, analysis)
        figure.set_figheight(4.2)

    if analysis.shifts:
        if analysis.unshifted.side:
            meaning = f"Interval includes or passes {_neutral(analysis)}"
        else:
            meaning = f"Interval excludes {_neutral(analysis)}"
        handles.append(Patch(color=_PALE_ORANGE, label=meaning))
    figure.legend(handles=handles, loc="outside lower center", frameon=False)
    return data_url(figure)


def _draw_curve(axes: Axes, analysis: Tipping) -> list[Line2D | Patch]:
    """Draw the analysis of one shifted column, and return the legend's handles."""
    shifts = [scenario.shifts[0] for scenario in analysis.scenarios]
    estimates = _estimates(analysis)

    grid = np.linspace(shifts[0], shifts[-1], 1000)
    has_tipped = np.interp(grid, shifts, _margins(analysis)) <= 0
    full_height = axes.get_xaxis_transform()
    axes.fill_between(
        grid, 0, 1, where=has_tipped, color=_PALE_ORANGE, linewidth=0, transform=full_height
    )

    low = [estimate.low for estimate in estimates]
    high = [estimate.high for estimate in estimates]
    axes.fill_between(shifts, low, high, color=_BLUE, alpha=0.2, linewidth=0)
    axes.axhline(_neutral(analysis), color=INK, linewidth=0.8)
    axes.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    axes.margins(x=0)
    values = [estimate.value for estimate in estimates]
    return [*axes.plot(shifts, values, color=_BLUE, label="Estimate, with its 95% interval")]


def _draw_contours(axes: Axes, analysis: Tipping) -> list[Line2D | Patch]:
    """Draw the analysis of two shifted columns, and return the legend's handles."""
    shifts = np.array([scenario.shifts for scenario in analysis.scenarios])
    x = np.unique(shifts[:, 0])
    y = np.unique(shifts[:, 1])
    # The scenarios are ordered by x and then y, and Matplotlib wants a row for each y.
    values = np.reshape([estimate.value for estimate in _estimates(analysis)], (len(x), -1)).T
    margins = np.reshape(_margins(analysis), (len(x), -1)).T

    if analysis.shifts:
        axes.contourf(x, y, margins, [margins.min() - 1, 0], colors=_PALE_ORANGE)
    contours = axes.contour(x, y, values, 6, colors=_BLUE, linewidths=0.9, linestyles="-")
    axes.clabel(contours, fontsize=9)
    axes.set_ylabel(f"Shift of {analysis.columns[1]}\nin {analysis.units[1]}")
    origin = axes.plot(0, 0, "o", color=INK, label="No shift")
    return [*origin, Line2D([], [], color=_BLUE, label="Lines of equal estimate")]


def _neutral(analysis: Tipping) -> int:
    return 1 if analysis.ratio else 0


def _estimates(analysis: Tipping) -> list[Estimate]:
    """Return each scenario's estimate, as a ratio if the term has one."""
    if analysis.ratio:
        return [scenario.estimate.exponential for scenario in analysis.scenarios]
    return [scenario.estimate for scenario in analysis.scenarios]


def _margins(analysis: Tipping) -> list[float]:
    """Return how far each scenario is from changing the unshifted conclusion."""
    return [
        interval_margin(scenario.estimate, analysis.unshifted.side)
        for scenario in analysis.scenarios
    ]
