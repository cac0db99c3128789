"""Render Jinja templates, and the filters that they use. Imports no model and no experiment."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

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
_SECTION = re.compile(r'<h2(?: id="(?P<id>[\w-]+)")?>(?P<title>.*?)</h2>', re.S)
_FEWEST_SECTIONS_TO_LIST = 4
_FIRST_CLAUSE = re.compile(r"^[^`]*?[.:](?= |$)")
_CODE = re.compile(r"`([^`]+)`")


def render_template(template: str, methods: Iterable[str] = (), **context: object) -> str:
    """Render the template at this path in the package. Each of `methods` gets its own colour."""
    page = _TEMPLATES.get_template(template)
    return _with_contents(page.render(version=__version__, plots=Plots(methods), **context))


def _with_contents(page: str) -> str:
    """Give each section an anchor, and list them all below the page's answers."""
    links: list[str] = []

    def anchored(section: re.Match[str]) -> str:
        anchor = section["id"] or f"section-{len(links) + 1}"
        links.append(f'<li><a href="#{anchor}">{section["title"]}</a></li>')
        return f'<h2 id="{anchor}">{section["title"]}</h2>'

    page = _SECTION.sub(anchored, page)
    contents = ""
    if len(links) >= _FEWEST_SECTIONS_TO_LIST:
        contents = f'<nav aria-label="Contents"><ol>{"".join(links)}</ol></nav>'
    return page.replace("<nav></nav>", contents)


def with_lead(paragraphs: Sequence[str]) -> list[Markup]:
    """Mark up plain paragraphs: the very first clause is bold, and backticks enclose code."""
    marked = [str(escape(paragraph)) for paragraph in paragraphs]
    if marked:
        marked[0] = _FIRST_CLAUSE.sub(r"<b>\g<0></b>", marked[0], count=1)
    return [Markup(_CODE.sub(r"<code>\1</code>", paragraph)) for paragraph in marked]


def number(value: float, beside: Iterable[float] = (), sign: str = "") -> str:
    """Format a number with the decimals that suit the largest of it and those `beside` it."""
    largest = max((abs(v) for v in (value, *beside) if math.isfinite(v)), default=0)
    exponent = 0
    if largest > 1e-7:  # anything smaller is rounding error, and is shown as zero
        exponent = math.floor(math.log10(largest))

    if exponent < -3:
        decimals = 1 - exponent  # two significant digits
    else:
        decimals = max(0, 4 - max(0, exponent))
    return f"{value:{sign},.{decimals}f}"


def share(value: float) -> str:
    """Format a percentage, so that it reads 0% or 100% only if it is exactly that."""
    distance = min(value, 1 - value)
    decimals = 0
    if distance > 0:
        decimals = max(1, -math.floor(math.log10(distance)) - 2)
    return f"{value:.{decimals}%}"


def listed(names: Iterable[object]) -> str:
    """Join names as in "a, b and c"."""
    *leading, last = map(str, names)
    if not leading:
        return last
    return f"{', '.join(leading)} and {last}"


def heading(metric: Metric) -> str:
    """Return a metric's title, with the direction in which it is better."""
    direction = "higher" if metric.higher_is_better else "lower"
    return f"{metric.title} ({direction} is better)"


_TEMPLATES.filters.update(
    number=number,
    share=share,
    listed=listed,
    heading=heading,
    with_lead=with_lead,
    metric_line=metric_line,
    commas="{:,}".format,
)
_TEMPLATES.globals.update(inference_plots=inference_plots, working_directory=Path.cwd)
