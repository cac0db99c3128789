"""Stop before pip installs a package that the lock lacks, so that someone reads about it first.

Usage: unlocked.py REPORT [ALLOWED ...], where REPORT is from `pip install --dry-run --report`.
"""

import json
import re
import sys
from pathlib import Path

OF_TORCH = "nvidia-", "cuda-", "triton"


def name_in(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


report, *allowed = sys.argv[1:]
locked = Path("requirements.lock").read_text().split()
known = {name_in(line) for line in [*locked, *allowed, "pip", "unskew"]}
packages = [entry["metadata"] for entry in json.loads(Path(report).read_bytes())["install"]]
strangers = []
for package in packages:
    name = name_in(package["name"])
    if name not in known and not name.startswith(OF_TORCH):
        users = [p["name"] for p in packages if name in map(name_in, p.get("requires_dist", []))]
        strangers.append(f"  {name} {package['version']}, named by {', '.join(users)}")
if strangers:
    advice = 'Read about each, then run again with ALLOW="NAME ...".'
    sys.exit("\n".join(["The lock lacks these packages:", *strangers, advice]))
