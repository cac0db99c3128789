"""The pages, from their templates and the records."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmarks.results import budgets, cells, debiasing, plan, sparsity
from benchmarks.results.records import Runs

_TEMPLATES = Path(__file__).parent / "templates"
_OPENING, _MACROS = "results.md", "parts.md"


def render(runs: Runs) -> dict[Path, str]:
    """Each page's text, by its path in the repository."""
    templates = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {name: getattr(cells, name) for name in cells.__all__}
    templates.globals |= {"runs": runs, "records": runs.records, "plan": plan}
    templates.filters["record"] = runs.records.get
    templates.globals |= {"budgets": budgets, "debiasing": debiasing, "sparsity": sparsity}
    return {
        Path("docs", "" if name == _OPENING else "results", name): templates.get_template(name)
        .render()
        .strip()
        + "\n"
        for name in templates.list_templates()
        if name != _MACROS
    }
