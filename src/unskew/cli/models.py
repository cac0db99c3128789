"""`unskew fit`, `predict` and `audit`: train, use and audit one model."""

from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import print_result
from unskew.progress import on_stderr


@click.command()
@click.argument("data", type=PATH)
@options.roles
@click.option("--method", help="Such as res-dr, bayes or zero-sn. Default: auto.")
@click.option("--out", required=True, type=PATH, help="The model's folder.")
@options.seed
@options.assignments
@click.option("--settings-from", type=PATH, help="A model whose method and settings to reuse.")
@click.option("--trials", type=int, help="Tune with Optuna, for this many trials.")
@click.option("--journal", type=PATH, help="A file of those trials, to resume from.")
@options.device
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="A Dask scheduler. Its workers share one fit of bayes or als, or any method's trials.",
)
@click.option("--jobs", default=1, help="The same with this many workers on this machine.")
@click.option("--checkpoint", type=PATH, help="A folder for bayes and als to resume from.")
@options.as_json
def fit(
    data: Path,
    out: Path,
    assignments: tuple[str, ...],
    settings_from: Path | None,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Train one model. Columns go by header, or by position from 1.

    \b
    unskew fit log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --method res-dr --out model
    unskew fit visits.csv --label died --id visit --group patient --out model
    """
    from unskew.config import with_dotted
    from unskew.core.model import record_of
    from unskew.core.storage import check_destination
    from unskew.safeguards.outputs import protecting

    base_settings = {}
    if settings_from:
        earlier = unskew.load(settings_from)
        base_settings = earlier.settings
        if not keywords["method"]:
            keywords["method"] = earlier.method
    settings = with_dotted(base_settings, options.parse_settings(assignments))
    keywords["method"] = keywords["method"] or None
    keywords["device"] = settings.pop("device", keywords["device"])

    check_destination(out)
    # A journal or a checkpoint in the model's folder would leave the model no place to go.
    with protecting(out), on_stderr() as progress:
        model = unskew.fit(data, settings=settings, progress=progress, **keywords)
    model.save(out)

    notes = record_of(model).notes
    summary = {
        "out": str(out),
        "task": model.task,
        "method": model.method,
        "settings": model.settings,
        "notes": notes,
    }
    lines = [f"Saved a {model._kind} model ({model.method}) in {out}", *notes]
    print_result("\n".join(lines), summary, as_json)


@click.command()
@click.argument("model", type=PATH)
@click.argument("rows", type=PATH)
@options.table_out
@click.option("--interval", is_flag=True, help="Add the 90% posterior interval: low and high.")
@options.history
@click.option("--force", is_flag=True, help="Score a file whose units or genes look wrong.")
@options.as_json
@options.reading("rows", "history")
def predict(
    model: Path, rows: Path, out: Path, no_guard: bool, as_json: bool, **keywords: Any
) -> None:
    """Score each row of ROWS. Its columns are named as in training.

    \b
    unskew predict model pairs.csv --out scores.csv
    """
    from unskew.files import check_writable
    from unskew.io.writing import check_format, write_table

    check_format(out)
    loaded = unskew.load(model)
    check_writable(out)  # after the model, so that a wrong MODEL is told first
    scores = loaded.predict(rows, **keywords)
    write_table(scores, out, guard=not no_guard)

    fallbacks = int(scores["fallback"].sum())
    summary = {"out": str(out), "rows": len(scores), "fallbacks": fallbacks}
    print_result(
        f"Wrote {len(scores):,} scores to {out} ({fallbacks:,} fallbacks)", summary, as_json
    )


@click.command()
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@click.option("--outcomes", type=PATH, help="Events: a file with each id's label.")
@options.count_roles
@click.option("--halve", metavar="A,B", help="Try it with each measured half as often.")
@click.option("--shift", multiple=True, metavar="COL=DELTA", help="Try it with its gaps measured.")
@click.option("--out", type=PATH, help="Also write the three plots, as an HTML page.")
@options.seed
@options.as_json
@options.reading("data", "outcomes")
def audit(model: Path, data: Path, out: Path | None, as_json: bool, **keywords: Any) -> None:
    """Test whether MODEL predicts from how many values a row of DATA has.

    \b
    unskew audit model visits.csv --out audit.html
    """
    from dataclasses import asdict

    from unskew.files import check_writable, write_text

    if out:
        if out.suffix.lower() != ".html":
            raise unskew.ConfigError(f"The audit's page is HTML. End {out} in .html.")
        check_writable(out)

    loaded = unskew.load(model)
    keywords["shift"] = keywords["shift"] or None  # click passes () if it is not given
    result = unskew.audit_sparsity(loaded, data, **keywords)
    if out:
        from unskew.report.page import render_audit

        write_text(out, render_audit(loaded.method, result, str(model), str(data), loaded.task))
    print_result(result.sentence, asdict(result), as_json)
