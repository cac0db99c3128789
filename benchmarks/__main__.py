"""Run the named benchmarks, or all of them. Print each as a table, and track it in MLflow."""

import argparse
from collections.abc import Iterable

from benchmarks.known import BENCHMARKS
from benchmarks.measure import COLUMNS, Heading, Row, hardware
from unskew.ops.provenance import provenance
from unskew.ops.store import Store
from unskew.ops.workspace import find_workspace
from unskew.training.hardware import resolve_device

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])


def printed(lines: Iterable[Row]) -> tuple[Row, list[Row]]:
    """Print each row in Markdown as it comes, and return the columns and the rows."""
    columns = COLUMNS
    rows: list[Row] = []
    for line in lines:
        if isinstance(line, Heading):
            columns = line
            continue
        if not rows:
            print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        print("|", " | ".join(line), "|", flush=True)
        rows.append(line)
    return columns, rows


def track(name: str, columns: Row, rows: list[Row], machine: str) -> None:
    store = Store(find_workspace())
    with store.tolerate_errors():
        client, tags = store.connect(), provenance(store.workspace) | {"hardware": machine}
        run = client.create_run(store.experiment_id(client, "benchmarks"), None, tags, name)
        client.log_dict(run.info.run_id, {"columns": columns, "rows": rows}, "benchmark.json")
        client.set_terminated(run.info.run_id)


if __name__ == "__main__":
    options = parser.parse_args()
    for name in set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name!r}")

    device = resolve_device(options.device)
    print(hardware(device))
    for name in options.names or BENCHMARKS:
        columns, rows = printed(BENCHMARKS[name](device))
        if not rows[0][1].startswith("Skipped"):
            track(name, columns, rows, hardware(device))
