"""The report's plots, as SVG images that need no other file."""

import base64
import io
from collections.abc import Collection, Mapping, Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unskew.stats.estimate import Estimate

_ACCENT, _MUTED = "#0b5cad", "#6b7280"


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
    axes.set_xlabel("Epoch")
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return _data_url(figure)


def trends(
    by_method: Mapping[str, Sequence[Estimate]], at: Sequence[str], key: str, title: str
) -> str:
    figure, axes = _canvas(5.6, 3.2, title)
    for method, estimates in by_method.items():
        (line,) = axes.plot(at, [e.value for e in estimates], "o-", label=method, markersize=4)
        low, high = [e.low for e in estimates], [e.high for e in estimates]
        axes.fill_between(at, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
    axes.set_xlabel(key)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return _data_url(figure)


def _canvas(width: float, height: float, title: str) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.set_axisbelow(True)
    return figure, axes


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "unskew"}):  # the same results give the same bytes
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
