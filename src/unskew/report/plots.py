"""The report's plots, as SVG images that need no other file."""

import base64
import io
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from unskew.core.audit import Audit
from unskew.stats.curves import Point
from unskew.stats.estimate import Estimate

_ACCENT, _MUTED = "#0b5cad", "#6b7280"
MOST_LINES = 8


def intervals(
    estimates: Mapping[str, Estimate], title: str, featured: Collection[object], zero: bool = False
) -> str:
    figure, axes = _canvas(5.6 if zero else 4.2, 0.8 + 0.24 * len(estimates), title)
    if zero:
        axes.axvline(0, color="#111827", linewidth=0.8)
    for row, (method, estimate) in enumerate(estimates.items()):
        colour = _ACCENT if method in featured else _MUTED
        axes.hlines(row, estimate.low, estimate.high, colour, linewidth=1.5)
        axes.plot(estimate.value, row, "o", color=colour, markersize=5)
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set_ylim(len(estimates) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", color="#e5e7eb")
    return _data_url(figure)


def curves(by_method: Mapping[str, Sequence[float]], title: str) -> str:
    figure, axes = _canvas(5.6, 3.2, title)
    for method, curve in by_method.items():
        axes.plot(range(1, len(curve) + 1), curve, label=method, linewidth=1.3)
    if max(map(len, by_method.values())) > 10 * min(map(len, by_method.values())):
        axes.set_xscale("log")
    # One method that overfits would otherwise flatten all the others.
    low, high = min(map(min, by_method.values())), max(curve[0] for curve in by_method.values())
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.15 * (high - low))
    axes.set_xlabel("Epoch, or tree" if "boosting" in by_method else "Epoch")
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return _data_url(figure)


def trends(
    by_method: Mapping[str, Sequence[Estimate]], at: Sequence[str], key: str, title: str
) -> str:
    figure, axes = _canvas(5.6, 3.2, title)
    for method, estimates in by_method.items():
        _band(axes, at, estimates, method)
    axes.set_xlabel(key)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return _data_url(figure)


def audits(by_method: Mapping[str, Audit], featured: Collection[object]) -> dict[str, str]:
    """The three views. Of many methods, those in the verdict or with an `-sn` twin are shown."""

    def is_twin(label: str) -> bool:
        return label.endswith("-sn") or f"{label}-sn" in by_method

    first = sorted(by_method, key=lambda label: not (label in featured or is_twin(label)))
    shown = {label: audit for label, audit in by_method.items() if label in first[:MOST_LINES]}
    count, share = "Observed values in the row", "Share of values kept"
    # Methods that read the same rows share one curve of targets.
    targets = {tuple(a.target_by_count): label for label, a in reversed(shown.items())}
    views = {
        "Target, by count": (count, {f"rows of {m}": list(p) for p, m in targets.items()}),
        "Prediction, by count": (count, {m: a.prediction_by_count for m, a in shown.items()}),
        "Prediction, as values are hidden": (
            share,
            {m: a.prediction_by_share for m, a in shown.items()},
        ),
    }
    return {
        title: lines(points, axis, title)
        for title, (axis, points) in views.items()
        if any(points.values())
    }


def lines(
    by_name: Mapping[str, Sequence[Point]], axis: str, title: str, diagonal: bool = False
) -> str:
    figure, axes = _canvas(5.6, 3.2, title)
    if diagonal:
        start = next(iter(by_name.values()))[0].at
        axes.axline((start, start), slope=1, color=_MUTED, linewidth=0.8, linestyle="--")
    if len(by_name) == 1:  # a colour would seem to name a method in the plots beside it
        axes.set_prop_cycle(color=["#374151"])
    for name, points in by_name.items():
        _band(axes, [point.at for point in points], [point.mean for point in points], name)
    axes.set_xlabel(axis)
    if len(by_name) > 1:
        figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return _data_url(figure)


def _band(axes: Axes, at: Sequence[Any], estimates: Sequence[Estimate], label: str) -> None:
    (line,) = axes.plot(at, [e.value for e in estimates], marker="o", label=label, markersize=4)
    low, high = [e.low for e in estimates], [e.high for e in estimates]
    axes.fill_between(at, low, high, color=line.get_color(), alpha=0.1, linewidth=0)


def _canvas(width: float, height: float, title: str) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.set_axisbelow(True)
    axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * cycler(color=TABLEAU_COLORS))
    return figure, axes


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "unskew"}):  # the same results give the same bytes
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
