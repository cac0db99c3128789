"""The commands that look at a user's files as a whole."""

import json
import logging
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import say

if TYPE_CHECKING:
    from unskew.data.observations import Observations
    from unskew.readers.tables import Table

_FILES = "random", "user_features", "item_features"
_NAME = "comparison"


@click.command()
@click.argument("data", type=PATH)
@options.roles(required=False)
@options.as_json
def check(data: Path, as_json: bool, **roles: Any) -> None:
    """Say how DATA is read, and account for every row. With no roles, propose some.

    \b
    unskew check log.csv
    """
    from unskew.readers.account import account, propose_roles

    proposed = {} if roles["user"] or roles["item"] else propose_roles(data)
    proposed = {role: column for role, column in proposed.items() if not roles[role]}
    facts = account(*_read(data, roles | proposed)) | {"proposed_roles": proposed}
    say("\n".join(_in_words(facts)), facts, as_json)


def _in_words(facts: dict[str, Any]) -> Iterator[str]:
    for file in facts["files"]:
        yield f"{file['file']} is read as {file['format']}."
    if proposed := facts["proposed_roles"]:
        flags = (f"--{r.replace('_', '-')} {shlex.quote(column)}" for r, column in proposed.items())
        yield f"Proposed roles: {' '.join(flags)}"
    yield f"The task is {facts['task']}: {facts['users']:,} users, {facts['items']:,} items."
    rows, mean = (
        facts["rows"],
        " ({:.1%} positive)" if facts["task"] == "debiasing" else " (mean {:.3g})",
    )
    yield f"{rows['read']:>12,} rows read"
    for reason, count in rows["dropped"].items():
        yield f"{count:>12,} dropped: {reason}"
    if rows["merged"]:
        yield f"{rows['merged']:>12,} merged: the pair is rated again later"
    for part, count in rows["kept"].items():
        level = mean.format(facts["mean_target"][part]) if part in facts["mean_target"] else ""
        yield f"{count:>12,} kept: {part.replace('_', ' ')}{level}"


@click.command()
@click.argument("data", type=PATH)
@options.roles()
@click.option("--methods", default="", metavar="A,B", help="The default suits the data.")
@click.option("--out", required=True, type=PATH, help="A folder for the report and its data.")
@click.option("--seeds", type=click.IntRange(1), help="How many splits. Default: 3, or 1 if large.")
@click.option("--metric", help="What the verdict is about, such as ndcg_5.")
@options.assignments
@options.device
@options.as_json
def compare(
    data: Path, out: Path, methods: str, assignments: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Compare methods on DATA, and write a report with a verdict.

    \b
    unskew compare log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --out results
    """
    from unskew.config import with_dotted
    from unskew.ops import standalone
    from unskew.tasks.plan import plan

    standalone.check_destination(out)
    choices = {key: given.pop(key) for key in ("seeds", "metric", "device")}
    if assignments:
        choices["settings"] = {"all": with_dotted({}, options.assigned(assignments))}
    logging.disable(logging.WARNING)  # the run reads the files again, and says all this then
    try:
        rows, _ = _read(data, given)
    finally:
        logging.disable(logging.NOTSET)
    files = {"log": data} | {k: v for k, v in given.items() if v and k != "positive"}
    files = {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in files.items()}
    source = {"files": files, "positive": given["positive"]}
    experiment = plan(_NAME, source, rows, methods=methods.replace(",", " ").split(), **choices)
    del rows
    done = standalone.run(out, _NAME, experiment)
    if done.returncode:
        raise SystemExit(2 if done.returncode == 2 else 1)
    table = done.stdout.partition(f"{_NAME}\n")[2].rpartition("Report: ")[0]
    results = {
        name: json.loads((out / f"{name}.json").read_bytes()) for name in ("metrics", "verdict")
    }
    say(f"{table}Report: {out / 'report.html'}", results, as_json)


def _read(data: Path, given: dict[str, Any]) -> "tuple[Observations, list[Table]]":
    from unskew.data.prepare import prepare
    from unskew.readers.own import Roles, read_own

    roles = Roles.parse({k: given[k] for k in Roles.model_fields if given[k]}, "Column roles")
    read, tables = read_own(data, roles, *(given[name] for name in _FILES))
    return prepare(read, given["positive"]), tables
