"""Repeat runs and write the results pages. Without names: every run that has no record.

Each run is recorded as it ends, so after an interruption only those under way start again.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import date

import torch

from benchmarks.known import BENCHMARKS
from benchmarks.results import page, pictures, plan, running
from benchmarks.results.records import Runs
from unskew.errors import suggest
from unskew.files import write_text
from unskew.ops.workspace import find_workspace

parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
parser.add_argument("names", nargs="*", help="experiments, values of sweeps, or benchmarks")
parser.add_argument(
    "--before",
    type=date.fromisoformat,
    default=date.min,
    help="also repeat the runs that are older than this day, as YYYY-MM-DD",
)
parser.add_argument("--pages", action="store_true", help="only write the pages")


def repeat(runs: Runs, names: Sequence[str]) -> list[str]:
    """Returns the runs that failed. Their earlier records stay."""
    failed = []
    for alone in False, True:
        pool = ThreadPoolExecutor(1 if alone else torch.get_num_threads())
        due = [name for name in names if (name in plan.TIMED) == alone]
        started = {pool.submit(running.start, runs, name, alone): name for name in due}
        try:
            for future in as_completed(started):
                name, fault = started[future], future.result()
                if fault is None:
                    runs.add(running.collect(runs, name))
                print(f"{name}: {'done' if fault is None else fault}", flush=True)
                failed += [name] * (fault is not None)
        finally:
            pool.shutdown(cancel_futures=True)
    return failed


if __name__ == "__main__":
    options, runs = parser.parse_args(), Runs(find_workspace())
    for name in options.names:
        if name not in BENCHMARKS and not runs.is_experiment(name):
            parser.error(f"there is no run {name!r}. {suggest(name, plan.NAMES)}")
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    names = [point for name in options.names for point in runs.points(name)]
    if not (names or options.pages):
        names = runs.due(plan.NAMES, options.before)
    failed = repeat(runs, names)
    pictures.draw(runs, runs.workspace / "docs/images")
    (runs.workspace / "docs/results").mkdir(exist_ok=True)
    for path, text in page.render(runs).items():
        write_text(runs.workspace / path, text)
    print(f"Wrote the pages. Without a record: {', '.join(runs.due(plan.NAMES)) or 'nothing'}.")
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
