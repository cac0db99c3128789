"""The commands that train, use and measure one model."""

import json
from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli.output import check_output, write_table
from unskew.errors import ConfigError
from unskew.progress import on_stderr

_PATH = click.Path(path_type=Path)
_user = click.option("--user", required=True, metavar="COL", help="The column of user ids.")
_propensity = click.option("--propensity", metavar="COL", help="Each row's chance of being logged.")
_positive = click.option("--positive", metavar="RULE", help="Which labels are positive: '>=4'.")
_out_table = click.option(
    "--out", required=True, type=_PATH, help="A .csv, .tsv, .parquet or .jsonl file."
)


@click.command()
@click.argument("data", type=_PATH)
@_user
@click.option("--item", required=True, metavar="COL", help="The column of item ids.")
@click.option(
    "--label", metavar="COL", help="Ratings or clicks. Without it, every row is positive."
)
@_positive
@click.option("--conversion", metavar="COL", help="Whether a click converted, to predict that.")
@_propensity
@click.option("--user-features", type=_PATH, help="A table with user ids in its first column.")
@click.option("--item-features", type=_PATH, help="A table with item ids in its first column.")
@click.option("--random", type=_PATH, help="Randomly exposed rows, with the same columns.")
@click.option("--random-flag", metavar="COL", help="A 0/1 column that marks such rows in DATA.")
@click.option("--method", help="Such as res-dr or autorec-item-sn. The default suits the data.")
@click.option("--out", required=True, type=_PATH, help="The model's folder.")
@click.option("--seed", default=0, show_default=True)
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
@click.option("--settings-from", type=_PATH, help="A model whose method and settings to reuse.")
@click.option("--trials", type=int, help="Tune with Optuna, for this many trials.")
@click.option("--journal", type=_PATH, help="A file of those trials, to resume from.")
@click.option("--device", default="auto", show_default=True, help="auto, cpu or cuda.")
def fit(
    data: Path, out: Path, assignments: tuple[str, ...], settings_from: Path | None, **options: Any
) -> None:
    """Train one model. Columns go by header, or by position from 1.

    \b
    unskew fit log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --method res-dr --out model
    """
    from unskew.config import with_dotted
    from unskew.models.storage import check_destination

    earlier = unskew.load(settings_from) if settings_from else None
    settings = with_dotted(earlier.settings if earlier else {}, _assigned(assignments))
    options["method"] = options["method"] or (earlier and earlier.method)
    check_destination(out)
    options["device"] = settings.pop("device", options["device"])
    with on_stderr() as progress:
        model = unskew.fit(data, settings=settings, progress=progress, **options)
    model.save(out)
    click.echo(f"Saved a {model.task} model ({model.method}) in {out}")


@click.command()
@click.argument("model", type=_PATH)
@click.argument("rows", type=_PATH)
@_out_table
def predict(model: Path, rows: Path, out: Path) -> None:
    """Score each row of ROWS. Its id columns are named as in training.

    \b
    unskew predict model pairs.csv --out scores.csv
    """
    check_output(out)
    scores = unskew.load(model).predict(rows)
    write_table(scores, out)
    click.echo(f"Wrote {len(scores):,} scores to {out} ({scores['fallback'].sum():,} fallbacks)")


@click.command()
@click.argument("model", type=_PATH)
@click.option("--users", type=_PATH, help="A file with the user column. Default: all known users.")
@click.option("-k", default=10, show_default=True, help="Items for each user.")
@_out_table
def recommend(model: Path, users: Path | None, k: int, out: Path) -> None:
    """List each user's best items, leaving out those in their log.

    \b
    unskew recommend model -k 10 --out top.csv
    """
    from unskew.models.model import record_of
    from unskew.readers.table import read_table

    check_output(out)
    loaded = unskew.load(model)
    column = {"user": record_of(loaded).columns["user"]}
    lists = loaded.recommend(read_table(users, column).ids("user").unique() if users else None, k)
    write_table(lists, out)
    click.echo(f"Wrote lists for {lists['user'].nunique():,} users to {out}")


@click.command()
@click.argument("scores", type=_PATH)
@_user
@click.option("--item", metavar="COL", help="The column of item ids, if there is one.")
@click.option("--label", required=True, metavar="COL", help="The column of labels.")
@_positive
@_propensity
@click.option("--score", default="score", metavar="COL", help="The column of scores.")
@click.option("-k", "cutoffs", default=[5], multiple=True, help="For NDCG and recall. Default: 5.")
@click.option(
    "--without-positives",
    type=click.Choice(["skip", "zero", "one"]),
    default="skip",
    show_default=True,
    help="The NDCG of a user who has no positive.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def evaluate(scores: Path, as_json: bool, **roles: Any) -> None:
    """Measure anyone's scores, with 95% intervals over users.

    \b
    unskew evaluate scored.csv --user user --label stars --positive '>=4' --score p
    """
    estimates = unskew.evaluate(scores, **roles)
    if as_json:
        click.echo(json.dumps({name: e.interval() for name, e in estimates.items()}, indent=1))
    else:
        click.echo("\n".join(f"{name:<16}{estimate}" for name, estimate in estimates.items()))


def _assigned(assignments: tuple[str, ...]) -> dict[str, str]:
    """Values stay text, which the method's settings then convert."""
    for assignment in assignments:
        if "=" not in assignment:
            raise ConfigError(f"Cannot use --set {assignment}. Write it like --set rank=16.")
    return {key.strip(): value for key, value in (a.split("=", 1) for a in assignments)}
