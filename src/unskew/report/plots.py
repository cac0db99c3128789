"""Draw the report's plots. Each is returned as the data URL of an SVG image."""

import base64
import io
import math
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter

from unskew.core.audit import Audit
from unskew.stats.curves import Point
from unskew.stats.estimate import Estimate

MAX_LINES = 8
"""The most methods that one line plot shows."""
INK = "#374151"
_GRID = "#e5e7eb"
_COLOURS = (
    "#0b5cad",
    "#d97706",
    "#15803d",
    "#dc2626",
    "#7c3aed",
    "#0891b2",
    "#db2777",
    "#854d0e",
    "#84a300",
    "#64748b",
    "#1e1b4b",
    "#f59e9e",
)
_MARKERS = "osD^v"
_DASHES = "-", "--", ":", "-."

# Lengths are in inches. At this width, 10-point text is 11 pixels high on a phone.
_TITLE_WIDTH = 44
"""In characters."""
_WIDTH = 3.8
_INTERVAL_ROW_HEIGHT = 0.23
_LEGEND_ROW_HEIGHT = 0.21

_LEGEND_CHARACTERS = 44
"""How many characters fit across a plot. An entry's handle takes the room of five."""
_LEGEND_STYLE: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.5, "handletextpad": 0.4}


class Plots:
    """The plots of one page, on which each method keeps its colour and its marker."""

    def __init__(self, methods: Iterable[str] = ()) -> None:
        self._positions = {label: position for position, label in enumerate(methods)}

    def colour(self, name: str) -> str:
        """Return a method's colour. Anything else is dark grey."""
        if name not in self._positions:
            return INK
        return _COLOURS[self._positions[name] % len(_COLOURS)]

    def intervals(
        self,
        estimates: Mapping[str, Estimate],
        title: str,
        zero: bool = False,
        axis: str = "",
        margins: Sequence[float] = (),
        directions: bool = False,
    ) -> str:
        """Draw a forest plot.

        Each of `margins` shades that far around zero in its row. `directions` labels the two sides
        of zero as worse and better.
        """
        label_height = 0.2 if axis or directions else 0
        figure, axes = new_figure(title, 0.9 + label_height + _INTERVAL_ROW_HEIGHT * len(estimates))
        if zero:
            axes.axvline(0, color=INK, linewidth=0.8)
        for row, margin in enumerate(margins):
            axes.barh(row, width=2 * margin, height=0.8, left=-margin, color=_GRID)
        axes.use_sticky_edges = False

        for row, (name, estimate) in enumerate(estimates.items()):
            style = self._style(name)
            axes.hlines(row, estimate.low, estimate.high, style["color"], linewidth=1.5)
            axes.plot(estimate.value, row, **style)

        axes.set_yticks(range(len(estimates)), list(estimates))
        axes.set_ylim(len(estimates) - 0.4, -0.6)  # the first row is at the top
        axes.locator_params(axis="x", nbins=3)
        axes.grid(axis="x", color=_GRID)
        axes.set_xlabel(axis)
        if directions:
            _label_directions(axes)
        return data_url(figure)

    def lines(
        self, by_name: Mapping[str, Sequence[Point]], axis: str, title: str, diagonal: bool = False
    ) -> str:
        """Draw curves of means with their intervals, and with `diagonal` the line y = x."""
        figure, axes = new_figure(title)
        if diagonal:
            start = next(iter(by_name.values()))[0].at
            axes.axline((start, start), slope=1, color=INK, linewidth=0.8, linestyle="--")
        for index, (name, points) in enumerate(by_name.items()):
            self._draw_band(axes, [p.at for p in points], [p.mean for p in points], name, index)
        if all(float(p.at).is_integer() for points in by_name.values() for p in points):
            axes.locator_params(axis="x", integer=True)
        return self._finish(figure, axes, axis)

    def trends(
        self, by_method: Mapping[str, Sequence[Estimate]], at: Sequence[str], axis: str, title: str
    ) -> str:
        """Draw each method's estimates against the values of a sweep."""
        figure, axes = new_figure(title)
        for method, estimates in by_method.items():
            self._draw_band(axes, at, estimates, method)
        return self._finish(figure, axes, axis)

    def trade_off(
        self,
        by_setting: Mapping[float, tuple[Estimate, Estimate]],
        method: str,
        title: str,
        x_axis: str,
        y_axis: str,
    ) -> str:
        """Draw one figure against another, with each point labelled by its setting."""
        figure, axes = new_figure(title)
        points = by_setting.values()
        self._draw_band(axes, [x.value for x, _ in points], [y for _, y in points], method)
        for setting, (x, y) in by_setting.items():
            at = x.value, y.value
            axes.annotate(f"{setting:g}", at, (4, 4), textcoords="offset points", color=INK)
        axes.set_ylabel(y_axis)
        return self._finish(figure, axes, x_axis)

    def curves(self, by_method: Mapping[str, Sequence[float]], title: str) -> str:
        """Draw each method's loss by round of training."""
        figure, axes = new_figure(title)
        for method, curve in by_method.items():
            style: dict[str, Any] = self._style(method) | {"markevery": [-1]}
            axes.plot(range(1, len(curve) + 1), curve, label=method, linewidth=1.3, **style)

        lengths = [len(curve) for curve in by_method.values()]
        if max(lengths) > 10 * min(lengths):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(LogFormatter())

        # The axis ends near the highest first loss, or a method that overfits would flatten all.
        low = min(min(curve) for curve in by_method.values())
        high = max(curve[0] for curve in by_method.values())
        if high > low:
            axes.set_ylim(low - 0.05 * (high - low), high + 0.15 * (high - low))
        return self._finish(figure, axes, "Round of training")

    def audits(self, by_method: Mapping[str, Audit], featured: Collection[str]) -> dict[str, str]:
        """Draw the plots of the sparsity audits. The images are keyed by title."""
        images = {}
        if len(by_method) > 1:
            images["Drift"] = self.intervals(
                {label: audit.drift for label, audit in by_method.items()},
                "Drift",
                zero=True,
                axis="Grey is within the threshold",
                margins=[audit.threshold for audit in by_method.values()],
            )

        shown = _audits_to_draw(by_method, featured)
        # Methods that read the same rows share one curve of outcomes, named for the first of them.
        outcomes = {tuple(a.target_by_count): label for label, a in reversed(shown.items())}
        views = {
            "Mean prediction, as values are hidden": (
                "Share of each row's values kept",
                {label: audit.prediction_by_share for label, audit in shown.items()},
            ),
            "Mean prediction, by fullness of row": (
                "Values in the row",
                {label: audit.prediction_by_count for label, audit in shown.items()},
            ),
            "Mean outcome, by fullness of row": (
                "Values in the row",
                {f"rows of {label}": list(points) for points, label in outcomes.items()},
            ),
        }
        for title, (axis, curves) in views.items():
            if any(curves.values()):
                images[title] = self.lines(curves, axis, title)
        return images

    def _style(self, name: str) -> dict[str, Any]:
        # The marker changes each time the colours run out.
        cycle = self._positions.get(name, 0) // len(_COLOURS)
        return {"color": self.colour(name), "marker": _MARKERS[cycle % len(_MARKERS)], "ms": 4.5}

    def _draw_band(
        self, axes: Axes, x: Sequence[Any], estimates: Sequence[Estimate], name: str, index: int = 0
    ) -> None:
        """Draw a line with its intervals shaded."""
        if name in self._positions:
            dashes = "-"
        else:
            # Lines that belong to no method are all grey, so dashes tell them apart.
            dashes = _DASHES[index % len(_DASHES)]
        axes.plot(x, [e.value for e in estimates], label=name, ls=dashes, **self._style(name))

        low = [estimate.low for estimate in estimates]
        high = [estimate.high for estimate in estimates]
        axes.fill_between(x, low, high, color=self.colour(name), alpha=0.1, linewidth=0)

    def _finish(self, figure: Figure, axes: Axes, axis: str) -> str:
        """Label the x axis, add a legend below it if one is needed, and encode the image."""
        axes.set_xlabel(axis)
        _, names = axes.get_legend_handles_labels()
        if len(names) > 1 or self._positions.keys() & names:
            entry_width = max(map(len, names)) + 5
            n_columns = max(1, min(3, _LEGEND_CHARACTERS // entry_width))
            n_rows = math.ceil(len(names) / n_columns)
            figure.legend(
                loc="outside lower center", ncols=n_columns, frameon=False, **_LEGEND_STYLE
            )
            figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_HEIGHT * n_rows)
        return data_url(figure)


def _label_directions(axes: Axes) -> None:
    """Write "worse" and "better" on either side of zero, and leave room for both."""
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, -high / 2), max(high, -low / 2))
    for text, side, offset in ("← worse", "right", -5), ("better →", "left", 5):
        axes.annotate(
            text,
            (0, 0),
            (offset, -22),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            ha=side,
            va="top",
        )


def _audits_to_draw(audits: Mapping[str, Audit], featured: Collection[str]) -> dict[str, Audit]:
    """Keep as many as one plot holds, preferring featured methods and `-sn` pairs."""

    def is_preferred(label: str) -> bool:
        return label in featured or label.endswith("-sn") or f"{label}-sn" in audits

    labels = sorted(audits, key=lambda label: not is_preferred(label))[:MAX_LINES]
    return {label: audit for label, audit in audits.items() if label in labels}


def new_figure(title: str, height: float = 2.6) -> tuple[Figure, Axes]:
    """Start a figure in the report's style. `height` is in inches."""
    figure = Figure((_WIDTH, height), layout="constrained")
    # Matplotlib's own wrapping parses a user's dollar signs as TeX, whatever it is told.
    title = textwrap.fill(title, _TITLE_WIDTH)
    figure.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    return figure, axes


def data_url(figure: Figure) -> str:
    """Encode a figure as SVG, in a URL that a page can embed."""
    for text in figure.findobj(Text):  # a user's dollar signs are not mathematics
        text.set_parse_math(False)

    image = io.BytesIO()
    # With a fixed salt and no date, the same results give the same bytes.
    with rc_context({"svg.hashsalt": "unskew", "svg.fonttype": "none"}):
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
