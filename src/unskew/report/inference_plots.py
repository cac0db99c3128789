"""Plots of multiple imputation, and of how a conclusion moves with an assumption."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from unskew.report.plots import canvas, data_url
from unskew.results.imputed import DrawnColumn
from unskew.results.regression import Tipping, margin

_OBSERVED, _IMPUTED, _CHANGED, _INK = "#0b5cad", "#d97706", "#fde7c7", "#374151"
_MOST_CHAINS, _LONGEST_LABEL = 20, 18


def distributions(column: DrawnColumn) -> str:
    figure, axes = canvas(f"{column.name}: observed and imputed", 2.4)
    both = ("Observed", column.observed, _OBSERVED), ("Imputed", column.imputed, _IMPUTED)
    if len(column.bins) == len(column.observed):
        places = np.arange(len(column.bins))
        for offset, (label, shares, colour) in zip((-0.2, 0.2), both, strict=True):
            axes.barh(places + offset, shares, 0.4, color=colour, label=label)
        axes.set_yticks(places, [str(name)[:_LONGEST_LABEL] for name in column.bins])
        axes.invert_yaxis()
        axes.set_xlabel("Share of values")
        figure.set_figheight(max(2.4, 1.2 + 0.2 * len(places)))
    else:
        for label, shares, colour in both:
            axes.stairs(shares, column.bins, color=colour, linewidth=1.5, label=label)
        axes.set_ylabel("Share of values")
        axes.locator_params(axis="x", nbins=5)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return data_url(figure)


def traces(column: DrawnColumn) -> str:
    figure, axes = canvas(f"{column.name}: mean of the imputed values", 2.4)
    trace = np.array(column.trace)
    iterations = np.arange(1, trace.shape[1] + 1)
    axes.plot(iterations, trace[:_MOST_CHAINS].T, color=_IMPUTED, linewidth=0.6, alpha=0.5)
    axes.plot(iterations, trace.mean(0), color=_INK, linewidth=1.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_xlabel("Iteration")
    return data_url(figure)


def tipping(found: Tipping) -> str:
    figure, axes = canvas(f"{found.term}, as the missing values are shifted", 3.4)
    axes.set_xlabel(f"Shift of {found.columns[0]}\nin {found.units[0]}")
    handles = (_curve if len(found.columns) == 1 else _map)(figure, axes, found)
    changed = "Interval includes or passes 0" if found.unshifted.side else "Interval excludes 0"
    if found.shifts:
        handles.append(Patch(color=_CHANGED, label=changed))
    figure.legend(handles=handles, loc="outside lower center", frameon=False)
    return data_url(figure)


def _curve(figure: Figure, axes: Axes, found: Tipping) -> list[Line2D | Patch]:
    shifts = [scenario.shifts[0] for scenario in found.scenarios]
    values, low, high = np.transpose([[*s.estimate.interval().values()] for s in found.scenarios])
    fine = np.linspace(shifts[0], shifts[-1], 1000)
    changed = np.interp(fine, shifts, _margins(found)) <= 0
    across = axes.get_xaxis_transform()
    axes.fill_between(fine, 0, 1, where=changed, color=_CHANGED, linewidth=0, transform=across)
    axes.fill_between(shifts, low, high, color=_OBSERVED, alpha=0.2, linewidth=0)
    axes.axhline(0, color=_INK, linewidth=0.8)
    axes.axvline(0, color=_INK, linewidth=0.8, linestyle=":")
    axes.margins(x=0)
    return [*axes.plot(shifts, values, color=_OBSERVED, label="Estimate, with its 95% interval")]


def _map(figure: Figure, axes: Axes, found: Tipping) -> list[Line2D | Patch]:
    across, up = map(np.unique, np.transpose([scenario.shifts for scenario in found.scenarios]))
    values = np.reshape([s.estimate.value for s in found.scenarios], (len(across), -1)).T
    margins = np.reshape(_margins(found), (len(across), -1)).T
    if found.shifts:
        axes.contourf(across, up, margins, [margins.min() - 1, 0], colors=_CHANGED)
    lines = axes.contour(across, up, values, 6, colors=_OBSERVED, linewidths=0.9, linestyles="-")
    axes.clabel(lines, fontsize=9)
    axes.set_ylabel(f"Shift of {found.columns[1]}\nin {found.units[1]}")
    figure.set_figheight(4.2)
    origin = axes.plot(0, 0, "o", color=_INK, label="No shift")
    return [*origin, Line2D([], [], color=_OBSERVED, label="Lines of equal estimate")]


def _margins(found: Tipping) -> list[float]:
    return [margin(scenario.estimate, found.unshifted.side) for scenario in found.scenarios]
