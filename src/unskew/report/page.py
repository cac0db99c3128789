"""An experiment's report: one HTML page that needs no network and holds no one's rows."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from unskew import __version__
from unskew.data.splits import Split
from unskew.models.model import Record
from unskew.report import plots
from unskew.report.text import BIASED
from unskew.stats.metrics import METRICS
from unskew.tasks.comparison import Comparison
from unskew.tasks.experiment import Experiment


def render(
    experiment: Experiment, comparison: Comparison, split: Split, records: Mapping[str, Record]
) -> str:
    """`split` and `records` are the first seed's."""
    verdict, table = comparison.verdict, comparison.metrics
    metrics = {name: METRICS[name] for name in next(iter(table.values()))}
    intervals = {
        metric.title: plots.intervals(
            {method: row[name] for method, row in table.items()},
            f"{metric.title} ({'higher' if metric.higher_is_better else 'lower'} is better)",
            featured=(verdict.method, verdict.baseline),
        )
        for name, metric in metrics.items()
    }
    curves = {m: r.curves["validation"] for m, r in records.items() if "validation" in r.curves}
    loss = "RMSE" if experiment.task == "rating" else "log loss"
    templates = Environment(
        loader=PackageLoader("unskew", "report"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        experiment=experiment,
        comparison=comparison,
        verdict=verdict,
        metrics=metrics,
        intervals=intervals,
        curves=curves and plots.curves(curves, f"Validation {loss}"),
        split=split,
        records=records,
        profile=next(iter(records.values())).profile,
        biased=BIASED,
        version=__version__,
    )
