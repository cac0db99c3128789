"""Replay a log day by day through `unskew retrain`, with sound days, bad days and a worse method.

The shop's log is Online Retail (Chen, Sain and Guo, 2012; doi:10.1057/dbm.2012.17). Save the UCI
repository's workbook, or a CSV file of it, in data/01_raw/online-retail.
"""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

import unskew
from benchmarks.measure import Heading, Row
from unskew.experiments.experiment import Experiment
from unskew.ops.registry import Registry
from unskew.ops.retraining import retrain
from unskew.ops.workspace import find_workspace
from unskew.progress import silent

DAYS = 30
_SPOIL_EVERY, _SWAP_EVERY = 3, 10
"""Every kind of bad day is tried on every third day, and a worse method on every tenth."""


def drifting_clicks(days: int = 60, rows_a_day: int = 1500, seed: int = 0) -> pd.DataFrame:
    """Impressions with repeats. Users and items keep arriving, and tastes and fashions wander."""
    rng = np.random.default_rng(seed)
    users, items, rank = 600 + 15 * days, 150 + 2 * days, 4
    tastes, traits = rng.normal(size=(users, rank)), rng.normal(size=(items, rank))
    activity, fashion = rng.lognormal(0, 0.8, users), rng.normal(0, 1, items)
    keenness, quality = rng.normal(0, 0.4, users), rng.normal(0, 0.7, items)
    parts = []
    for day in range(days):
        tastes += rng.normal(0, 0.05, tastes.shape)
        fashion += rng.normal(0, 0.1, items)
        present, stocked = 600 + 15 * day, 150 + 2 * day
        count = rng.poisson(rows_a_day * (0.85 if day % 7 >= 5 else 1))
        user = rng.choice(present, count, p=activity[:present] / activity[:present].sum())
        affinity = tastes[user] @ traits[:stocked].T / np.sqrt(rank)
        item = np.argmax(fashion[:stocked] + affinity + rng.gumbel(size=affinity.shape), axis=1)
        logit = -2.2 + 0.2 * np.sin(day / 5) + keenness[user] + quality[item]
        logit += 0.8 * affinity[np.arange(count), item]
        part = {
            "user": [f"u{number}" for number in user],
            "item": [f"sku{number}" for number in item],
            "label": rng.binomial(1, expit(logit)),
            "time": 86_400 * day + np.sort(rng.integers(86_400, size=count)),
            "day": day,
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def online_retail() -> pd.DataFrame | None:
    """Lines with a customer. The label is 1 for a purchase, and 0 for a cancellation."""
    root = Path(os.environ.get("UNSKEW_DATA_MIRROR") or find_workspace() / "data" / "01_raw")
    file = next((root / "online-retail").glob("[Oo]nline*"), None)
    if file is None:
        return None
    if file.suffix == ".xlsx":
        lines = pd.read_excel(file, dtype=str, engine="calamine")
    else:
        lines = pd.read_csv(file, dtype=str)
    lines = lines.dropna(subset="CustomerID").reset_index(drop=True)
    times = pd.to_datetime(lines["InvoiceDate"])
    log = {
        "user": lines["CustomerID"],
        "item": lines["StockCode"],
        "label": (lines["Quantity"].astype(int) > 0).astype(int),
        "time": times,
        "day": pd.factorize(times.dt.date, sort=True)[0],
    }
    return pd.DataFrame(log)


# Each takes the log up to and including a day, and spoils it.


def labels_flipped(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return log.assign(label=log["label"].mask(today, 1 - log["label"]))


def labels_all_zero(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return log.assign(label=log["label"].mask(today, 0))


def item_ids_recoded(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return log.assign(item=log["item"].mask(today, "v2-" + log["item"]))


def item_ids_in_other_case(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return log.assign(item=log["item"].mask(today, log["item"].str.swapcase()))


def user_ids_recoded(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return log.assign(user=log["user"].mask(today, "v2-" + log["user"]))


def earlier_day_lost(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return log[log["day"] != log["day"].max() - 3]


def today_doubled(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return pd.concat([log, log[today]])


def earlier_day_doubled(log: pd.DataFrame, today: pd.Series) -> pd.DataFrame:
    return pd.concat([log, log[log["day"] == log["day"].max() - 3]])


BAD_DAYS: dict[Callable[[pd.DataFrame, pd.Series], pd.DataFrame], set[str]] = {
    labels_flipped: {"label_rate", "label_relation"},
    labels_all_zero: {"label_rate"},
    item_ids_recoded: {"unknown_ids"},
    item_ids_in_other_case: {"unknown_ids"},
    user_ids_recoded: {"unknown_ids"},
    earlier_day_lost: {"rows_lost"},
    today_doubled: {"rows_doubled"},
    earlier_day_doubled: {"rows_doubled"},
}
"""With the checks that name each one."""


@dataclass
class Replay:
    """An experiment in a workspace of its own, whose log is replaced day by day."""

    workspace: Path
    roles: dict[str, str]
    split: str
    method: str
    counts: Counter[str] = field(default_factory=Counter)
    surprises: list[str] = field(default_factory=list)

    def retrain(self, log: pd.DataFrame, method: str | None = None, force: bool = False) -> Any:
        log.to_parquet(self.workspace / "log.parquet", index=False)
        values = {
            "name": "replay",
            "source": {"files": {"log": "log.parquet", **self.roles}},
            "task": "debiasing",
            "split": {"by": self.split, "validation": 0.1, "test": 0.2},
            "methods": [method or self.method],
            "retrain": {"keep": 2},
        }
        experiment = Experiment.parse(values, "The replay")

        def read() -> Any:
            return experiment.source.read("replay", self.workspace, self.workspace, silent)

        return retrain(experiment, read, self.workspace, force, silent)

    def try_out(self, log: pd.DataFrame, method: str | None = None) -> tuple[Any, bool]:
        """A retraining that is then undone, and whether it left the champion in place."""
        registry = Registry(self.workspace, "replay")
        champion = registry.state().champions[-1].number
        backup = shutil.copytree(registry.folder, self.workspace / "backup")
        result = self.retrain(log, method)
        shutil.rmtree(registry.folder)
        backup.rename(registry.folder)
        return result, result["outcome"] == "refused" and result["champion"] == champion

    def run(self, whole: pd.DataFrame, worse_method: str, days: int = DAYS) -> None:
        last = whole["day"].max()
        self.retrain(whole[whole["day"] <= last - days])
        for number, day in enumerate(range(last - days + 1, last + 1), 1):
            log = whole[whole["day"] <= day]
            if number % _SPOIL_EVERY == 0:
                self._try_bad_days(log, day)
            if number % _SWAP_EVERY == 0:
                result, refused = self.try_out(log, worse_method)
                self._count("worse method", refused, day, result)
            result = self.retrain(log)
            self._count("sound", result["outcome"] == "promoted", day, result)
            self.counts["measured"] += result.get("gate", {}).get("gain") is not None
            if result["outcome"] == "promoted":
                scores = unskew.load(result["model"]).predict(log.loc[log["day"] == day])
                self._count("known", not scores["fallback"].any(), day, result)

    def _try_bad_days(self, log: pd.DataFrame, day: int) -> None:
        for spoil, checks in BAD_DAYS.items():
            if "label" in self.roles or not spoil.__name__.startswith("labels"):
                result, refused = self.try_out(spoil(log, log["day"] == day))
                named = checks & {fault["check"] for fault in result.get("faults", [])}
                self._count(spoil.__name__, refused and bool(named), day, result)

    def _count(self, what: str, as_wanted: bool, day: int, result: Any) -> None:
        self.counts[what] += as_wanted
        self.counts[f"{what} tried"] += 1
        if not as_wanted:
            checks = ", ".join(fault["check"] for fault in result.get("faults", [])) or "the gate"
            self.surprises.append(f"Day {day}, {what}: {result['outcome']} ({checks}).")

    def of(self, *names: str) -> str:
        done = sum(self.counts[name] for name in names)
        return f"{done} of {sum(self.counts[f'{name} tried'] for name in names)}"


def _replayed(
    title: str, log: pd.DataFrame, roles: dict[str, str], split: str, method: str, worse: str
) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(Path(folder), roles, split, method)
        replay.run(log, worse)
    return (
        title,
        f"`{method}`, by {split}",
        replay.of("sound"),
        str(replay.counts["measured"]),
        replay.of("known"),
        replay.of(*(spoil.__name__ for spoil in BAD_DAYS)),
        f"`{worse}`: {replay.of('worse method')}",
        " ".join(replay.surprises),
    )


_HEADING = Heading(
    "Log",
    "Method and split",
    "Sound days promoted",
    "With a measured gain",
    "Knew the day's ids",
    "Bad days refused by name",
    "A worse method refused",
    "Surprises",
)
_PAIRS = {"user": "user", "item": "item"}
_TIMED = _PAIRS | {"time": "time"}


def shop(device: torch.device) -> Iterator[Row]:
    log = online_retail()
    if log is None:
        yield "Online Retail", "Skipped", "Save the log in data/01_raw/online-retail."
        return
    purchases = log[log["label"] == 1]
    labelled = _TIMED | {"label": "label", "goal": "liked"}
    yield _HEADING
    for split in ("time", "random"):
        yield _replayed("Online Retail, purchases", purchases, _TIMED, split, "ease", "popular")
        yield _replayed("Online Retail, cancellations", log, labelled, split, "naive", "popular")


def clicks(device: torch.device) -> Iterator[Row]:
    log = drifting_clicks()
    label = {"label": "label"}
    yield _HEADING
    yield _replayed("Drifting clicks", log, _TIMED | label, "time", "auto", "bayes")
    yield _replayed("Drifting clicks", log, _TIMED | label, "random", "ease", "bayes")
    liked = _PAIRS | label | {"goal": "liked"}
    yield _replayed("Drifting clicks without times", log, liked, "random", "bayes", "popular")
