"""The report's plots, as SVG images that need no other file."""

import base64
import io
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

MOST_LINES = 8
_WIDTH = 3.8
"""In inches. On a phone, 10-point text is then 11 pixels high."""
_INK, _GRID = "#374151", "#e5e7eb"
_COLOURS = (
    *("#0b5cad", "#d97706", "#15803d", "#dc2626", "#7c3aed", "#0891b2"),
    *("#db2777", "#854d0e", "#84a300", "#64748b", "#1e1b4b", "#f59e9e"),
)
_MARKERS = "osD^v"
_DASHES = "-", "--", ":", "-."
_TIGHT: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.5, "handletextpad": 0.4}


class Plots:
    """The plots of one page, on which each method keeps its colour and its marker."""

    def __init__(self, methods: Iterable[str] = ()) -> None:
        self._places = {label: place for place, label in enumerate(methods)}

    def colour(self, name: str) -> str:
        return _COLOURS[self._places[name] % len(_COLOURS)] if name in self._places else _INK

    def intervals(
        self,
        estimates: Mapping[str, Estimate],
        title: str,
        zero: bool = False,
        axis: str = "",
        margins: Sequence[float] = (),
    ) -> str:
        """A row for each name. Each of `margins` shades that far around zero in its row."""
        figure, axes = canvas(title, 0.9 + 0.2 * bool(axis) + 0.23 * len(estimates))
        if zero:
            axes.axvline(0, color=_INK, linewidth=0.8)
        for row, margin in enumerate(margins):
            axes.barh(row, 2 * margin, 0.8, -margin, color=_GRID)
        axes.use_sticky_edges = False
        for row, (name, estimate) in enumerate(estimates.items()):
            style = self._style(name)
            axes.hlines(row, estimate.low, estimate.high, style["color"], linewidth=1.5)
            axes.plot(estimate.value, row, **style)
        axes.set_yticks(range(len(estimates)), list(estimates))
        axes.set_ylim(len(estimates) - 0.4, -0.6)
        axes.locator_params(axis="x", nbins=3)
        axes.grid(axis="x", color=_GRID)
        axes.set_xlabel(axis)
        return data_url(figure)

    def lines(
        self, by_name: Mapping[str, Sequence[Point]], axis: str, title: str, diagonal: bool = False
    ) -> str:
        figure, axes = canvas(title)
        if diagonal:
            start = next(iter(by_name.values()))[0].at
            axes.axline((start, start), slope=1, color=_INK, linewidth=0.8, linestyle="--")
        for place, (name, points) in enumerate(by_name.items()):
            self._band(axes, [p.at for p in points], [p.mean for p in points], name, place)
        if all(float(p.at).is_integer() for points in by_name.values() for p in points):
            axes.locator_params(axis="x", integer=True)
        return self._finished(figure, axes, axis)

    def trends(
        self, by_method: Mapping[str, Sequence[Estimate]], at: Sequence[str], axis: str, title: str
    ) -> str:
        figure, axes = canvas(title)
        for method, estimates in by_method.items():
            self._band(axes, at, estimates, method)
        return self._finished(figure, axes, axis)

    def curves(self, by_method: Mapping[str, Sequence[float]], title: str) -> str:
        figure, axes = canvas(title)
        for method, curve in by_method.items():
            style: dict[str, Any] = self._style(method) | {"markevery": [-1]}
            axes.plot(range(1, len(curve) + 1), curve, label=method, linewidth=1.3, **style)
        if max(map(len, by_method.values())) > 10 * min(map(len, by_method.values())):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(LogFormatter())
        # One method that overfits would otherwise flatten all the others.
        low, high = min(map(min, by_method.values())), max(c[0] for c in by_method.values())
        if high > low:
            axes.set_ylim(low - 0.05 * (high - low), high + 0.15 * (high - low))
        return self._finished(figure, axes, "Round of training")

    def audits(self, by_method: Mapping[str, Audit], featured: Collection[str]) -> dict[str, str]:
        """Of many methods, the lines show those that are featured or have an `-sn` twin."""

        def is_twin(label: str) -> bool:
            return label.endswith("-sn") or f"{label}-sn" in by_method

        first = sorted(by_method, key=lambda label: not (label in featured or is_twin(label)))
        shown = {label: audit for label, audit in by_method.items() if label in first[:MOST_LINES]}
        count = "Values in the row"
        # Methods that read the same rows share one curve of outcomes.
        outcomes = {tuple(a.target_by_count): label for label, a in reversed(shown.items())}
        views = {
            "Mean prediction, as values are hidden": (
                "Share of each row's values kept",
                {m: a.prediction_by_share for m, a in shown.items()},
            ),
            "Mean prediction, by fullness of row": (
                count,
                {m: a.prediction_by_count for m, a in shown.items()},
            ),
            "Mean outcome, by fullness of row": (
                count,
                {f"rows of {m}": list(points) for points, m in outcomes.items()},
            ),
        }
        images = {}
        if len(by_method) > 1:
            title, drifts = "Drift", {label: a.drift for label, a in by_method.items()}
            margins = [audit.threshold for audit in by_method.values()]
            images[title] = self.intervals(
                drifts, title, True, "Grey is within the threshold", margins
            )
        for title, (axis, points) in views.items():
            if any(points.values()):
                images[title] = self.lines(points, axis, title)
        return images

    def _style(self, name: str) -> dict[str, Any]:
        lap = self._places.get(name, 0) // len(_COLOURS)
        return {"color": self.colour(name), "marker": _MARKERS[lap % len(_MARKERS)], "ms": 4.5}

    def _band(
        self, axes: Axes, at: Sequence[Any], values: Sequence[Estimate], name: str, place: int = 0
    ) -> None:
        """A line that is no method's is grey, and its dashes tell it from others like it."""
        dashes = "-" if name in self._places else _DASHES[place % len(_DASHES)]
        axes.plot(at, [e.value for e in values], label=name, ls=dashes, **self._style(name))
        low, high = [e.low for e in values], [e.high for e in values]
        axes.fill_between(at, low, high, color=self.colour(name), alpha=0.1, linewidth=0)

    def _finished(self, figure: Figure, axes: Axes, axis: str) -> str:
        axes.set_xlabel(axis)
        names = axes.get_legend_handles_labels()[1]
        if len(names) > 1 or self._places.keys() & names:
            columns = max(1, min(3, 44 // (max(map(len, names)) + 5)))
            figure.legend(loc="outside lower center", ncols=columns, frameon=False, **_TIGHT)
            figure.set_figheight(figure.get_figheight() + 0.21 * -(-len(names) // columns))
        return data_url(figure)


def canvas(title: str, height: float = 2.6) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold", wrap=True)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    return figure, axes


def data_url(figure: Figure) -> str:
    for text in figure.findobj(Text):  # a user's dollar signs are not mathematics
        text.set_parse_math(False)
    image = io.BytesIO()
    # With a fixed salt and no date, the same results give the same bytes.
    with rc_context({"svg.hashsalt": "unskew", "svg.fonttype": "none"}):
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
