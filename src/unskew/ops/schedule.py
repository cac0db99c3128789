"""`unskew retrain`, written out for a scheduler."""

import re
import shlex
import sys
from pathlib import Path

from unskew.errors import ConfigError

_CRON = {
    "minute": "* * * * *",
    "hour": "{m} * * * *",
    "day": "{m} {h} * * *",
    "week": "{m} {h} * * 1",
}
_CALENDAR = {
    "minute": "*-*-* *:*:00",
    "hour": "*-*-* *:{m:02}:00",
    "day": "*-*-* {h:02}:{m:02}:00",
    "week": "Mon *-*-* {h:02}:{m:02}:00",
}

_SYSTEMD = """\
# ~/.config/systemd/user/{unit}.service
[Unit]
Description=Retrain {name}

[Service]
Type=oneshot
WorkingDirectory={workspace}
ExecStart="{python}" -m unskew retrain {name}
# Exit code 3 is a challenger that was refused, and 4 a run that is still going.
SuccessExitStatus=3 4

# ~/.config/systemd/user/{unit}.timer
# Then: systemctl --user enable --now {unit}.timer
[Timer]
OnCalendar={calendar}
Persistent=true

[Install]
WantedBy=timers.target"""

_AIRFLOW = """\
from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    {unit!r}, schedule={cron!r}, start_date=datetime(2025, 1, 1), catchup=False, max_active_runs=1
):
    # Exit code 3 is a challenger that was refused, and 4 a run that is still going.
    BashOperator(
        task_id="retrain",
        bash_command={command!r},
        cwd={workspace!r},
        skip_on_exit_code=[3, 4],
    )"""


def schedule(name: str, workspace: Path, scheduler: str, every: str, at: str) -> str:
    """Return a scheduler's job. Its paths are absolute, since it has no folder and no PATH."""
    clock = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", at)
    if not clock:
        raise ConfigError(f"Cannot read the time {at!r}. Write it like 03:00.")
    time = {"h": int(clock[1]), "m": int(clock[2])}
    unit = f"unskew-{name}"
    cron = _CRON[every].format(**time)
    command = f"{shlex.quote(sys.executable)} -m unskew retrain {name}"

    if scheduler == "airflow":
        return _AIRFLOW.format(unit=unit, cron=cron, command=command, workspace=str(workspace))
    if scheduler == "systemd":
        python, folder = (str(path).replace("%", "%%") for path in (sys.executable, workspace))
        calendar = _CALENDAR[every].format(**time)
        return _SYSTEMD.format(
            unit=unit, name=name, workspace=folder, python=python, calendar=calendar
        )
    line = f"cd {shlex.quote(str(workspace))} && {command} >> retrain-{name}.log 2>&1"
    # To cron, a bare % ends the command.
    return f"{cron} " + line.replace("%", "'\\%'")
