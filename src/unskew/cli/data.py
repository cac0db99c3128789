"""The commands that look at a user's files as a whole."""

import json
from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import say
from unskew.progress import on_stderr


@click.command()
@click.argument("data", type=PATH)
@options.roles
@options.as_json
def check(data: Path, as_json: bool, **roles: Any) -> None:
    """Say how DATA is read, and account for every row. With no roles, propose some.

    \b
    unskew check log.csv
    """
    account = unskew.check(data, **roles)
    say(str(account), account.summary, as_json)


@click.command()
@click.argument("data", type=PATH)
@options.roles
@click.option("--subgroups", metavar="A,B", help="Tables: break the results down by these.")
@click.option("--methods", default="", metavar="A,B", help="The default suits the data.")
@click.option("--out", required=True, type=PATH, help="A folder for the report and its data.")
@click.option(
    "--split", type=click.Choice(["random", "time", "group", "thinning"]), help="Default: random."
)
@click.option("--seeds", type=click.IntRange(1), help="How many splits. Default: 3, or 1 if large.")
@click.option("--metric", help="What the verdict is about, such as ndcg_5.")
@click.option("--jobs", type=click.IntRange(1), help="Train in this many local processes.")
@click.option("--cluster", metavar="ADDRESS", help="Or train on this Dask scheduler.")
@options.assignments
@options.device
@options.as_json
def compare(
    data: Path, out: Path, assignments: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Compare methods on DATA, and write a report with a verdict.

    \b
    unskew compare log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --out results
    unskew compare visits.csv --label died --group patient --out results
    """
    from unskew.config import with_dotted
    from unskew.ops.standalone import compare_files

    settings = with_dotted({}, options.assigned(assignments))
    choices = {
        key: given.pop(key) for key in ("split", "seeds", "metric", "device", "jobs", "cluster")
    }
    methods = given.pop("methods").replace(",", " ").split()
    table = compare_files(data, out, given, methods=methods, settings=settings, **choices)
    results = {
        name: json.loads((out / f"{name}.json").read_bytes()) for name in ("metrics", "verdict")
    }
    say(f"{table}Report: {out / 'report.html'}", results, as_json)


@click.command()
@click.argument("data", type=PATH)
@options.roles_for_filling
@click.option("--method", default="auto", show_default=True, help="Such as mice or autoimpute-sn.")
@click.option("--out", required=True, type=PATH, help="A table, or for counts an .h5ad file too.")
@options.no_guard
@options.seed
@options.assignments
@options.device
@options.as_json
def impute(
    data: Path, out: Path, no_guard: bool, assignments: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Fill the gaps of a table, or the zeros of a count matrix.

    A table's mask of filled cells goes beside it, as in filled.mask.csv.

    \b
    unskew impute labs.csv --id patient --out filled.csv
    unskew impute cells.h5ad --counts --out imputed.h5ad
    """
    from unskew.errors import DataError
    from unskew.io.writing import check_output, write_table

    if out.exists() and data.exists() and out.samefile(data):
        raise DataError(f"{out} is the input, which is never overwritten. Choose another --out.")
    given["settings"] = options.assigned(assignments)
    if given["counts"]:
        with on_stderr() as progress:
            summary = unskew.impute(data, out=out, progress=progress, **given).facts
        say(f"Wrote {out}. {summary['sentence']}", summary | {"out": str(out)}, as_json)
        return
    check_output(out)
    with on_stderr() as progress:
        result = unskew.impute(data, progress=progress, **given)
    beside = out.with_suffix(f".mask{out.suffix}")
    write_table(result.filled, beside, guard=not no_guard)
    write_table(result.values, out, guard=not no_guard)
    text = f"Wrote {out}. {result.facts['sentence']} {beside} marks them."
    say(text, result.facts | {"out": str(out), "mask": str(beside)}, as_json)
