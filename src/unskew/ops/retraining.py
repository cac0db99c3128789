"""Retrain an experiment's champion, or roll it back, and keep the registry and MLflow in step."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from unskew import __version__
from unskew.config import Config
from unskew.core.data import Dataset
from unskew.core.model import Model
from unskew.errors import ConfigError, DataError, NewerFormatError
from unskew.experiments.experiment import Experiment
from unskew.ops.mirror import log_refusal, mirror
from unskew.ops.registry import Entry, Registry, State
from unskew.ops.store import Store
from unskew.ops.workspace import remove_drafts
from unskew.progress import Progress
from unskew.retraining.alerts import alerts
from unskew.retraining.challenge import Challenge, Champion, Decision, candidate_of

logger = logging.getLogger(__name__)


def retrain(
    experiment: Experiment,
    read: Callable[[], Dataset],
    workspace: Path,
    force: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Challenge the champion. The summary's `outcome` is "promoted", "refused" or "unchanged"."""
    registry = Registry(workspace, experiment.name)
    with registry.locked():
        remove_drafts(registry.folder)
        state = registry.state()
        data = read()
        challenge = Challenge(experiment, data, progress)
        candidate = candidate_of(experiment)
        request = _digest(candidate.method.name, candidate.settings)
        attempt = _attempt_digest(experiment, challenge, request)
        champion = _champion(registry, state, request)

        is_repeat = bool(champion) and attempt == state.last_tried and not force
        if is_repeat:
            summary = _standing(state)
        else:
            decision = challenge.decide(champion, registry.suspect_keys())
            summary = _summary(decision, force)
            if decision.passed or force:
                _promote(registry, state, challenge, decision, request)
            else:
                if len(decision.findings.suspect_keys):
                    registry.set_suspect_keys(decision.findings.suspect_keys)
                state.last_refusal = decision.sentence
            state.last_tried = attempt
            registry.write(state)
        if experiment.retrain.keep:
            registry.prune(experiment.retrain.keep)
        store = Store.for_registering(workspace)
        if summary["outcome"] == "refused" and not is_repeat:
            log_refusal(registry.name, store, summary)
        return summary | _mirror_champion(registry, store, summary)


def rollback(name: str, workspace: Path) -> dict[str, Any]:
    """Restore the latest earlier champion that opens, and return a summary."""
    registry = Registry(workspace, name)
    if len(registry.state().champions) < 2:
        raise ConfigError(f"{name} has no earlier champion. `unskew retrain {name}` makes them.")
    with registry.locked():
        state = registry.state()
        deposed = state.champions.pop()
        tried = state.last_tried
        if _latest_that_opens(registry, state) is None:
            raise DataError(
                f"No earlier champion of {name} opens, so version {deposed.number} stays. "
                f"Restore one in {registry.folder} from a backup."
            )
        state.last_tried = tried  # or the next retraining would bring the deposed one back
        registry.write(state)
        sentence = (
            f"Version {state.champions[-1].number} serves again, in place of {deposed.number}."
        )
        summary = {"outcome": "rolled back", "sentence": sentence}
        return summary | _mirror_champion(registry, Store.for_registering(workspace), summary)


def _champion(registry: Registry, state: State, request: str) -> Champion | None:
    model = _latest_that_opens(registry, state)
    if model is None:
        return None
    entry = state.champions[-1]
    return Champion(
        model, registry.snapshot(entry), same_method=entry.request == request, forced=entry.forced
    )


def _latest_that_opens(registry: Registry, state: State) -> Model | None:
    """Open the latest sound champion. Drop damaged ones from the state, for a new challenge."""
    while state.champions:
        try:
            return registry.open(state.champions[-1])
        except NewerFormatError:
            raise
        except DataError as error:
            logger.warning("Version %d is passed over. %s", state.champions.pop().number, error)
            state.last_tried = None
    return None


def _promote(
    registry: Registry, state: State, challenge: Challenge, decision: Decision, request: str
) -> None:
    highest = registry.highest_number()
    if highest > state.numbers_used:
        logger.warning(
            "state.json does not know version %d, so it is kept but is no champion.", highest
        )
    entry = Entry(
        number=max(state.numbers_used, highest) + 1, request=request, forced=not decision.passed
    )
    registry.add(entry, *challenge.fit_on_all_rows(decision))
    registry.clear_suspect_keys()
    state.champions.append(entry)
    state.numbers_used = entry.number
    state.last_refusal = None


def _standing(state: State) -> dict[str, Any]:
    """Summarise a repeated attempt. A refusal stands, or a scheduler would see it as mended."""
    if state.last_refusal:
        sentence = f"Nothing has changed since the last refusal. {state.last_refusal}"
        return {"outcome": "refused", "sentence": sentence}
    return {"outcome": "unchanged", "sentence": "Nothing has changed."}


def _summary(decision: Decision, force: bool) -> dict[str, Any]:
    summary: dict[str, Any] = {"outcome": "promoted", "sentence": decision.sentence}
    if not decision.passed and force:
        summary["sentence"] = f"Promoted by --force, over this refusal: {decision.sentence}"
    elif not decision.passed:
        summary["outcome"] = "refused"
    if decision.drift is not None:
        summary["new_rows"] = len(decision.new_rows)
        summary["faults"] = [asdict(fault) for fault in decision.findings.faults]
        summary["drift"] = decision.drift | {"alerts": alerts(decision.drift)}
    if decision.gate:
        summary["gate"] = asdict(decision.gate)
    return summary


def _mirror_champion(registry: Registry, store: Store, summary: dict[str, Any]) -> dict[str, Any]:
    entry = registry.state().champions[-1]
    promotion = summary if summary["outcome"] == "promoted" else {}
    return {
        "champion": entry.number,
        "model": str(registry.path(entry) / "data" / "model"),
        "in_mlflow": mirror(registry, store, promotion),
    }


def _attempt_digest(experiment: Experiment, challenge: Challenge, request: str) -> str:
    """Return a digest of all that could change the outcome."""
    rules = experiment.retrain.updated({"keep": None})
    judging = rules, experiment.source, experiment.metric, experiment.split.by, experiment.seeds[0]
    return _digest(challenge.data_digest(), request, *judging, __version__)


def _digest(*summary: object) -> str:
    """Hash without defaults, so that a setting of a later release changes no stored digest."""
    plain = [
        fact.model_dump(mode="json", exclude_defaults=True) if isinstance(fact, Config) else fact
        for fact in summary
    ]
    return sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
