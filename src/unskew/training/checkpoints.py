"""The state of a long fit, saved now and then, so that the same fit can go on from it."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from unskew import __version__
from unskew.errors import DataError
from unskew.files import check_writable, staged

logger = logging.getLogger(__name__)

_SECONDS_APART = 5
_WORK_PER_SAVING = 20
"""Sweeps get at least this many times the seconds that saving takes."""


@dataclass(frozen=True)
class Checkpoints:
    """A folder with a file for each run of sweeps, named after its rows, settings and seed."""

    folder: Path
    files: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        check_writable(self.folder / "checkpoint")

    def sweeps(self, count: int, state: object, identity: str) -> Iterator[int]:
        """Those from 1 to `count` that are still to do. `state` is first set to the saved one.

        An object's state is in the attributes that its class lists as `changing`.
        """
        name = sha256(f"{identity} {count} {__version__}".encode()).hexdigest()[:16]
        self.files.add(file := self.folder / f"checkpoint-{name}.safetensors")
        done = _resume(file, state) if file.exists() else 0
        if done:
            logger.warning("Resuming after sweep %d of %d, from %s.", done, count, file)
        due = time.monotonic() + _SECONDS_APART
        for sweep in range(done + 1, count + 1):
            yield sweep
            if (started := time.monotonic()) >= due:
                _save(file, sweep, state)
                ended = time.monotonic()
                due = ended + max(_SECONDS_APART, _WORK_PER_SAVING * (ended - started))

    def clear(self) -> None:
        """Only the files of this fit."""
        if not self.files:
            logger.warning("No checkpoint was kept: only bayes and als have sweeps to resume.")
        for file in self.files:
            file.unlink(missing_ok=True)


def _save(file: Path, sweep: int, state: object) -> None:
    arrays: dict[str, np.ndarray] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | torch.Tensor):
            kind = type(value).__name__
            value = value.cpu().numpy() if isinstance(value, torch.Tensor) else value
            arrays[name := str(len(arrays))] = np.asarray(value, order="C")
            return {"array": name, "kind": kind}
        if isinstance(value, np.random.Generator):
            return {"generator": value.bit_generator.state}
        if hasattr(value, "changing"):
            return {"attributes": {name: packed(getattr(value, name)) for name in value.changing}}
        if isinstance(value, dict):
            return {"entries": {name: packed(inner) for name, inner in value.items()}}
        return list(map(packed, value)) if isinstance(value, list | tuple) else value

    layout = json.dumps({"sweep": sweep, "state": packed(state)})
    with staged(file) as draft:
        try:
            save_file(arrays, draft, {"layout": layout})
        except SafetensorError as error:
            raise OSError(error) from error


def _resume(file: Path, state: Any) -> int:
    def restored(saved: Any, old: Any) -> Any:
        match saved:
            case {"array": name, "kind": "Tensor"}:
                return torch.from_numpy(stored.get_tensor(name)).to(state.device)
            case {"array": name}:
                return stored.get_tensor(name)[()]
            case {"generator": position}:
                old.bit_generator.state = position
                return old
            case {"attributes": attributes}:
                for name in old.changing:
                    setattr(old, name, restored(attributes[name], getattr(old, name)))
                return old
            case {"entries": entries}:
                return {name: restored(inner, None) for name, inner in entries.items()}
            case list():
                olds = [*(old or ()), *[None] * len(saved)]
                return list(map(restored, saved, olds))
        return saved

    try:
        with safe_open(file, "numpy") as stored:
            layout = json.loads(stored.metadata()["layout"])
            restored(layout["state"], state)
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"The checkpoint {file} is damaged. Delete it to start again.") from error
    return layout["sweep"]
