"""Train a challenger, and make it the champion if it passes the gate."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from unskew import __version__
from unskew.config import Config
from unskew.core.data import Dataset, Split
from unskew.core.model import Model
from unskew.errors import ConfigError, DataError, NewerFormatError
from unskew.experiments import gate
from unskew.experiments.alerts import alerts
from unskew.experiments.experiment import Experiment
from unskew.ops.mirror import mirror
from unskew.ops.registry import Entry, Registry, State
from unskew.ops.store import Store
from unskew.ops.workspace import remove_drafts
from unskew.progress import Progress

log = logging.getLogger(__name__)


def retrain(
    experiment: Experiment,
    read: Callable[[], Dataset],
    workspace: Path,
    force: bool,
    progress: Progress,
) -> dict[str, Any]:
    """What happened. Its `outcome` is "promoted", "refused" or "unchanged"."""
    registry = Registry(workspace, experiment.name)
    with registry.locked():
        remove_drafts(registry.folder)
        state, candidate = registry.state(), gate.candidate_of(experiment)
        split = gate.divide(experiment, read())
        entry = Entry(
            number=max(state.numbers_used, registry.highest_number()) + 1,
            division=_digest(experiment.shares, experiment.seeds[0], experiment.retrain.gate),
            request=_digest(candidate.method.name, candidate.settings),
        )
        digests = [part.digest for part in split.parts().values()]
        attempt = _digest(
            split.training.digest, digests, entry.request, experiment.retrain, __version__
        )
        if entry.number > state.numbers_used + 1:
            log.warning(
                "state.json does not know version %d, so it is kept but is no champion.",
                entry.number - 1,
            )
        champion, reigning = _whole_champion(registry, state)
        summary: dict[str, Any] = {"outcome": "unchanged", "sentence": "Nothing has changed."}
        if force or attempt != state.last_tried or champion is None:
            comparable = reigning is not None and reigning.division == entry.division
            if champion and not (comparable or force):
                raise ConfigError(
                    "The split, the first seed or the gate's share has changed, so the champion "
                    "may have trained on today's gate rows. Change it back, or pass --force."
                )
            same = champion if reigning and reigning.request == entry.request else None
            challenger = gate.train(experiment, split, same, progress)
            summary = _judge(experiment, split, challenger, champion if comparable else None, force)
            if summary["outcome"] == "promoted":
                registry.add(challenger, entry)
                state.champions.append(entry)
                state.numbers_used = entry.number
            state.last_tried = attempt
            registry.write(state)
        figures = summary.get("gate") or {}
        metrics = {f"gate/{k}": v for k, v in figures.items() if isinstance(v, float)}
        return summary | _standing(registry, workspace, metrics)


def rollback(name: str, workspace: Path) -> dict[str, Any]:
    registry = Registry(workspace, name)
    if len(registry.state().champions) < 2:
        raise ConfigError(f"{name} has no earlier champion. `unskew retrain {name}` makes them.")
    with registry.locked():
        state = registry.state()
        deposed, tried = state.champions.pop(), state.last_tried
        if _whole_champion(registry, state)[0] is None:
            raise DataError(
                f"No earlier champion of {name} opens, so version {deposed.number} stays. "
                f"Restore one in {registry.folder} from a backup."
            )
        state.last_tried = tried  # or the next retraining would bring the deposed one back
        registry.write(state)
        sentence = (
            f"Version {state.champions[-1].number} serves again, in place of {deposed.number}."
        )
        return {"outcome": "rolled back", "sentence": sentence} | _standing(registry, workspace, {})


def _whole_champion(registry: Registry, state: State) -> tuple[Model | None, Entry | None]:
    """The latest that opens. Damaged ones leave the state, which asks for a new challenge."""
    while state.champions:
        try:
            return registry.open(state.champions[-1]), state.champions[-1]
        except NewerFormatError:
            raise
        except DataError as error:
            log.warning("Version %d is passed over. %s", state.champions.pop().number, error)
            state.last_tried = None
    return None, None


def _judge(
    experiment: Experiment, split: Split, challenger: Model, champion: Model | None, force: bool
) -> dict[str, Any]:
    if champion is None:
        return {"outcome": "promoted", "sentence": "No champion could be compared with it."}
    result, same_task = (
        gate.judge(experiment, split, challenger, champion),
        champion.task == experiment.task,
    )
    moved = experiment.its_task.shift(champion, split) if same_task else {}
    for alert in alerts(moved):
        log.warning(alert)
    return {
        "outcome": "promoted" if result.passed or force else "refused",
        "sentence": result.sentence,
        "gate": asdict(result),
        "drift": moved | {"alerts": alerts(moved)},
    }


def _standing(registry: Registry, workspace: Path, metrics: dict[str, float]) -> dict[str, Any]:
    entry = registry.state().champions[-1]
    return {
        "champion": entry.number,
        "model": str(registry.path(entry) / "data" / "model"),
        "in_mlflow": mirror(registry, Store.for_registering(workspace), metrics),
    }


def _digest(*summary: object) -> str:
    """Defaults are left out, so a setting that a later release adds changes no stored digest."""
    plain = [
        fact.model_dump(mode="json", exclude_defaults=True) if isinstance(fact, Config) else fact
        for fact in summary
    ]
    return sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
