"""Run the named benchmarks, or all of them. Print a Markdown table, and track each in MLflow."""

import argparse

from benchmarks.known import BENCHMARKS
from benchmarks.measure import COLUMNS, hardware
from unskew.ops.provenance import provenance
from unskew.ops.store import Store
from unskew.ops.workspace import find_workspace
from unskew.training.hardware import resolve_device

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])


def track(name: str, rows: list, machine: str) -> None:
    store = Store(find_workspace())
    with store.tolerate_errors():
        client, tags = store.connect(), provenance(store.workspace) | {"hardware": machine}
        run = client.create_run(store.experiment_id(client, "benchmarks"), None, tags, name)
        client.log_dict(run.info.run_id, {"rows": rows}, "benchmark.json")
        client.set_terminated(run.info.run_id)


if __name__ == "__main__":
    options = parser.parse_args()
    for name in set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name!r}")

    device = resolve_device(options.device)
    print(f"{hardware(device)}\n\n| {' | '.join(COLUMNS)} |\n|---|---|---|")
    for name in options.names or BENCHMARKS:
        rows = []
        for row in BENCHMARKS[name](device):
            print("|", " | ".join(row), "|", flush=True)
            rows.append(row)
        if not rows[0][1].startswith("Skipped"):
            track(name, rows, hardware(device))
