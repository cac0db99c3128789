"""The command that fills gaps."""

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
