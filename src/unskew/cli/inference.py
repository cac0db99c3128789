"""`unskew impute` and `unskew estimate`: fill gaps, and fit regressions that allow for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options, population
from unskew.cli.options import PATH
from unskew.cli.output import print_result
from unskew.progress import on_stderr

_family = click.option(
    "--family", help="linear, logistic, poisson or cox. By default, the outcome decides."
)
_shift = click.option(
    "--shift",
    multiple=True,
    metavar="COL=DELTA",
    help="COL's missing values lie DELTA above what the observed ones suggest.",
)
_skip = click.option(
    "--skip", multiple=True, metavar="RULE", help="A skipped question: 'smokes=0 if ever=0'."
)
_reference = click.option(
    "--reference", metavar="COL=VALUE", help="After dropout, other arms jump to this one."
)
_bounds = click.option(
    "--bounds", multiple=True, metavar="COL=LOW:HIGH", help="Possible values, or 'COL=a<b<c'."
)
_derive = click.option(
    "--derive", multiple=True, metavar="RULE", help="A column that follows: 'bmi=kg/m^2'."
)
_report = click.option("--report", type=PATH, metavar="FILE.html", help="Draw the plots here.")


@click.command()
@click.argument("data", type=PATH)
@options.impute_roles
@click.option("--method", default="auto", show_default=True, help="Such as mice or autoimpute-sn.")
@click.option("--model", type=PATH, help="Counts: use this model, in place of fitting one.")
@click.option("--out", required=True, type=PATH, help="A table, or for counts an .h5ad file too.")
@click.option("--draws", type=int, help="Tables: complete it this many times, for inference.")
@click.option("--formula", help="With --draws: the analysis to come, for its interactions.")
@_family
@_shift
@_skip
@_reference
@_bounds
@_derive
@click.option("--iterations", type=int, help="With --draws: each chain's length. Default: 10.")
@_report
@options.no_guard
@options.seed
@options.assignments
@options.device
@options.as_json
def impute(
    data: Path,
    out: Path,
    no_guard: bool,
    assignments: tuple[str, ...],
    as_json: bool,
    **keywords: Any,
) -> None:
    """Fill the gaps of a table, or denoise a count matrix.

    A table's mask of filled cells goes beside it, as in filled.mask.csv.

    \b
    unskew impute labs.csv --id patient --out filled.csv
    unskew impute labs.csv --id patient --draws 20 --out draws.csv --report draws.html
    unskew impute cells.h5ad --out imputed.h5ad
    """
    keywords["settings"] = options.parse_settings(assignments)
    if keywords["model"] or ".h5ad" in (data.suffix.lower(), out.suffix.lower()):
        keywords["counts"] = True
    if keywords["counts"]:
        text, document = _impute_counts(data, out, not no_guard, keywords)
    else:
        text, document = _impute_table(data, out, not no_guard, keywords)
    print_result(text, document, as_json)


def _impute_counts(
    data: Path, out: Path, guard: bool, keywords: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Impute a matrix, which the API writes a block at a time. Return the text and the JSON."""
    with on_stderr() as progress:
        imputed = unskew.impute(data, out=out, guard=guard, progress=progress, **keywords)
    return f"{imputed.facts['sentence']}\nWrote {out}.", imputed.facts | {"out": str(out)}


def _impute_table(
    data: Path, out: Path, guard: bool, keywords: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Write the filled table, its mask and any report together. Return the text and the JSON."""
    from unskew.io import masks
    from unskew.io.writing import check_output, write_table

    report = keywords.pop("report")
    mask = masks.mask_beside(out)
    check_output(out)
    check_output(mask)
    masks.check_mask(out)

    with _written_together(out, mask, report) as drafts:
        with on_stderr() as progress:
            imputed = unskew.impute(data, report=drafts.get(report), progress=progress, **keywords)
        write_table(imputed.filled, drafts[mask], guard=guard)
        masks.check_mask_columns(out, drafts[mask])
        write_table(imputed.values, drafts[out], guard=guard)

    text = f"{imputed.facts['sentence']}\nWrote {out}. {mask} marks the filled cells."
    return text, imputed.facts | {"out": str(out), "mask": str(mask)}


@click.command()
@click.argument("data", type=PATH)
@click.option("--formula", required=True, help="Such as 'y ~ x * C(site)' or 'Surv(t, died) ~ x'.")
@_family
@click.option("--draws", default=20, show_default=True, help="How many times to impute the gaps.")
@_shift
@click.option(
    "--tipping", multiple=True, metavar="COL", help="Vary COL's shift. Give it twice for a map."
)
@click.option("--term", metavar="NAME", help="The term whose conclusion --tipping watches.")
@click.option(
    "--selection", metavar="'A + B'", help="Heckman: what affects only whether the outcome is seen."
)
@_skip
@options.column("--time", "Each person's visits. A visit with no row is a gap.")
@_reference
@_bounds
@_derive
@click.option("--effect", metavar="COL", help="Marginal means of COL's levels, and differences.")
@options.column("--group", "Clusters, such as the patient, for clustered errors.")
@options.column("--weight", "Survey weights or counts, in whichever files have it.")
@options.column("--strata", "A survey's strata, likewise.")
@population.population
@click.option("--random", type=PATH, help="Random cases with the outcome, to test and correct.")
@options.column("--random-flag", "A 0/1 column that marks such cases.")
@population.adjust
@click.option(
    "--population-is",
    type=click.Choice(["frame", "sample"]),
    help="Whether it is exact, or has a sampling error. By default, its rows decide.",
)
@population.random_of
@options.column("--id", "Each case's id.")
@options.cell_roles
@click.option("--iterations", default=10, show_default=True, help="Each chain's length.")
@click.option("--out", type=PATH, help="A file for the table of terms, such as terms.csv.")
@_report
@options.seed
@options.as_json
def estimate(data: Path, out: Path | None, as_json: bool, **keywords: Any) -> None:
    """Fit a regression to a table with gaps, pooled over multiple imputations.

    \b
    unskew estimate trial.csv --formula 'change ~ arm + age + C(site)'
    unskew estimate trial.csv --formula 'change ~ arm + age' \\
        --tipping 'change[arm=active]' --term arm --report tipping.html
    unskew estimate panel.csv --formula 'spend ~ 1' --population frame.csv --random sample.csv
    """
    from unskew.io.writing import check_output, write_table

    report = keywords.pop("report")
    if out and out.suffix.lower() == ".html":  # as `audit --out` takes it
        report = out
        out = None
    if out:
        check_output(out)

    with _written_together(out, report) as drafts:
        with on_stderr() as progress:
            regression = unskew.estimate(
                data, report=drafts.get(report), progress=progress, **keywords
            )
        if out:
            write_table(regression.table.reset_index(), drafts[out], guard=True)

    written = "".join(f"\nWrote {path}." for path in (out, report) if path)
    print_result(f"{regression}{written}", regression.summary, as_json)


@contextmanager
def _written_together(*targets: Path | None) -> Iterator[dict[Path, Path]]:
    """Yield a draft for each target that is not None. All are put in place, or none is."""
    from unskew.files import staged_together

    paths = [target for target in targets if target]
    with staged_together(paths) as drafts:
        yield dict(zip(paths, drafts, strict=True))
