"""The page, from its template and the records."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmarks.results import cells, claims, plan
from benchmarks.results.runs import Runs

PAGE = Path("docs/results.md")


def render(runs: Runs) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {name: getattr(cells, name) for name in cells.__all__}
    templates.globals |= {"runs": runs, "records": runs.records, "claims": claims, "plan": plan}
    return templates.get_template("results.md").render()
