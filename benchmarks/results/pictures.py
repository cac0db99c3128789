"""The pages' pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.results.budgets import curves
from benchmarks.results.plan import FIGURE_ONE, TRENDS
from benchmarks.results.records import Record, Runs
from unskew.files import staged

_COLOURS = "#6b7280", "#0b5cad", "#d97706", "#15803d", "#9333ea", "#dc2626"
_TITLES = {"true_mse": "Squared error against the truth", "rmse": "Test RMSE"}


def draw(runs: Runs, folder: Path) -> None:
    pictures = {name: _trend(runs, name) for name in TRENDS if runs.recorded(name)}
    if "lists-curve" in runs.records:
        pictures["budget-curve"] = _budget_curve(runs.records["lists-curve"])
    for name, figure in (pictures | {"drift": _figure_one(runs)}).items():
        with staged(folder / f"{name}.png") as draft:
            figure.savefig(draft, dpi=110, metadata={"Software": None})


def _figure_one(runs: Runs) -> Figure:
    figure = Figure((10, 7.5), layout="constrained")
    for row, (name, (domain, plain)) in zip(figure.subplots(3, 3), FIGURE_ONE.items(), strict=True):
        if name not in runs.records:
            continue
        audits = {label: runs.records[name]["audits"][label] for label in (plain, f"{plain}-sn")}
        count = "Observed values in the row"
        views = (
            ("target_by_count", f"{domain}: target", count, {plain: audits[plain]}),
            ("prediction_by_count", "Prediction", count, audits),
            ("prediction_by_share", "Prediction for the same rows", "Share of values kept", audits),
        )
        for axes, (view, title, axis, shown) in zip(row, views, strict=True):
            curves = {m: [(p["at"], *p["mean"]) for p in a[view]] for m, a in shown.items()}
            _plot(axes, curves, title, axis)
        row[-1].legend(frameon=False)
    return figure


def _trend(runs: Runs, name: str) -> Figure:
    axis, methods = TRENDS[name]
    points = [(runs.points(name)[record["name"]], record) for record in runs.recorded(name)]
    metric = points[0][1]["metric"]
    curves = {m: [(at, *record["metrics"][m][metric]) for at, record in points] for m in methods}
    figure = Figure((6.4, 3.4), layout="constrained")
    _plot(figure.subplots(), curves, _TITLES.get(metric, metric), axis)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _budget_curve(record: Record) -> Figure:
    points_by_line = curves(record)
    titles = list(dict.fromkeys(title for title, _ in points_by_line))
    figure = Figure((10, 3.2), layout="constrained")
    panels = dict(zip(titles, figure.subplots(1, len(titles)), strict=True))
    colours = {"auto": _COLOURS[1], "implicit": _COLOURS[2], "LensKit": _COLOURS[0]}
    for (title, method), points in points_by_line.items():
        axes = panels[title]
        seconds, ndcg = np.transpose(points)
        style = {"color": colours[method], "label": method, "markersize": 4}
        axes.plot(seconds, ndcg, "o-", drawstyle="steps-post", **style)
        axes.set(xscale="log", xlabel="CPU seconds of training")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_title(f"{title}: NDCG@10", loc="left", fontsize=10, fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def _plot(axes: Axes, curves: Mapping[str, Sequence], title: str, axis: str) -> None:
    """Each point is its place, its value and its interval."""
    for (label, points), colour in zip(curves.items(), _COLOURS, strict=False):
        at, value, low, high = np.transpose(points)
        axes.plot(at, value, "o-", color=colour, label=label, markersize=4)
        axes.fill_between(at, low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_xlabel(axis)
    axes.spines[["top", "right"]].set_visible(False)
