"""Fill a page's template. Any page may use this, so it imports no model and no experiment."""

import math
from collections.abc import Iterable

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from unskew import __version__
from unskew.report import inference_plots
from unskew.report.glossary import metric_line
from unskew.report.plots import Plots
from unskew.stats.metrics import Metric

_TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("unskew", folder) for folder in ("report", ".")]),
    autoescape=True,
    undefined=StrictUndefined,
)


def fill(template: str, methods: Iterable[str] = (), **values: object) -> str:
    """The template is named by its path in the package. Each of `methods` gets a colour."""
    page = _TEMPLATES.get_template(template)
    return page.render(version=__version__, plots=Plots(methods), **values)


def number(value: float, beside: Iterable[float] = (), sign: str = "") -> str:
    """With the decimals that suit the largest of it and those `beside` it."""
    size = max((abs(v) for v in (value, *beside) if math.isfinite(v)), default=0)
    power = math.floor(math.log10(size)) if size > 1e-7 else 0
    decimals = 1 - power if power < -3 else max(0, 4 - max(0, power))
    return f"{value:{sign},.{decimals}f}"


def share(value: float) -> str:
    """As a percentage that is 0% or 100% only if it is exactly so."""
    nearest = min(value, 1 - value)
    decimals = max(1, -math.floor(math.log10(nearest)) - 2) if nearest > 0 else 0
    return f"{value:.{decimals}%}"


def listed(names: Iterable[object]) -> str:
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last


def heading(metric: Metric) -> str:
    return f"{metric.title} ({'higher' if metric.higher_is_better else 'lower'} is better)"


_TEMPLATES.filters |= {f.__name__: f for f in (number, share, listed, heading, metric_line)}
_TEMPLATES.globals["inference_plots"] = inference_plots
_TEMPLATES.filters["commas"] = "{:,}".format
