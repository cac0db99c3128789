"""Write docs/results.md and its pictures. First run whatever has no record with today's settings.

Each run is recorded as it ends, so after an interruption only those under way start again.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch

from benchmarks.results import page, pictures
from benchmarks.results.plan import EXPERIMENTS, PEERS, SPEED, VALIDITY
from benchmarks.results.runs import Runs
from unskew.errors import suggest
from unskew.files import write_text
from unskew.ops.workspace import find_workspace

NAMES = (*PEERS, *EXPERIMENTS, *VALIDITY, *SPEED)

parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
parser.add_argument("again", nargs="*", help="runs to repeat, after a change to the code, or `all`")


def bring_up_to_date(runs: Runs, again: list[str]) -> list[str]:
    """Returns the runs that failed. Their earlier records stay."""
    due = [n for n in NAMES if n in again or not (runs.is_current(n) or runs.collect(n))]
    failed = []
    for alone in False, True:
        pool = ThreadPoolExecutor(1 if alone else torch.get_num_threads())
        started = {pool.submit(runs.start, n, alone): n for n in due if (n in SPEED) == alone}
        try:
            for future in as_completed(started):
                name, fault = started[future], future.result()
                if fault is None and not runs.collect(name):
                    fault = "It left no run in MLflow. For peers, install `.[peers]`."
                print(f"{name}: {'done' if fault is None else fault}", flush=True)
                failed += [name] * (fault is not None)
        finally:
            pool.shutdown(cancel_futures=True)
    return failed


if __name__ == "__main__":
    again = parser.parse_args().again
    for name in set(again) - {"all", *NAMES}:
        parser.error(f"there is no run {name!r}. {suggest(name, NAMES)}")
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    runs = Runs(find_workspace())
    failed = bring_up_to_date(runs, list(NAMES) if "all" in again else again)
    pictures.draw(runs, runs.workspace / page.PAGE.parent / "images")
    write_text(runs.workspace / page.PAGE, page.render(runs))
    print(f"Wrote {page.PAGE}.")
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
