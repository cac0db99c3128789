"""Save the state of a long fit at intervals, so that the same fit can resume from it."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from unskew import __version__
from unskew.errors import DataError
from unskew.files import check_writable, staged
from unskew.kernels.arrays import to_numpy

logger = logging.getLogger(__name__)

_SECONDS_APART = 5
# Between two saves, sweeps get at least this many times the seconds that a save takes.
_WORK_TO_SAVE_RATIO = 20


@dataclass(frozen=True)
class Checkpoints:
    """A folder with a file for each run of sweeps, named after its rows, settings and seed."""

    folder: Path
    files: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        check_writable(self.folder / "checkpoint")

    def sweeps(self, count: int, state: object, identity: str) -> Iterator[int]:
        """Yield the sweeps from 1 to `count` that remain, and save `state` between them.

        If there is a checkpoint for `identity`, `state` is first restored from it. An object's
        state is in the attributes that its class lists as `changing`.
        """
        name = sha256(f"{identity} {count} {__version__}".encode()).hexdigest()[:16]
        file = self.folder / f"checkpoint-{name}.safetensors"
        self.files.add(file)

        done = 0
        if file.exists():
            done = _resume(file, state)
        if done:
            logger.warning("Resuming after sweep %d of %d, from %s.", done, count, file)

        due = time.monotonic() + _SECONDS_APART
        for sweep in range(done + 1, count + 1):
            yield sweep
            started = time.monotonic()
            if started >= due:
                _save(file, sweep, state)
                ended = time.monotonic()
                due = ended + max(_SECONDS_APART, _WORK_TO_SAVE_RATIO * (ended - started))

    def clear(self) -> None:
        """Delete this fit's files, and leave any others in the folder."""
        if not self.files:
            logger.warning("No checkpoint was kept: only bayes and als have sweeps to resume.")
        for file in self.files:
            file.unlink(missing_ok=True)


def _save(file: Path, sweep: int, state: object) -> None:
    arrays: dict[str, np.ndarray] = {}
    layout = json.dumps({"sweep": sweep, "state": _pack(state, arrays)})
    with staged(file) as draft:
        try:
            save_file(arrays, draft, {"layout": layout})
        except SafetensorError as error:
            raise OSError(error) from error


def _pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Describe a value in JSON, and add its arrays to `arrays` under the names used there."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        name = str(len(arrays))
        arrays[name] = np.asarray(to_numpy(value), order="C")
        return {"array": name, "kind": type(value).__name__}
    if isinstance(value, np.random.Generator):
        return {"generator": value.bit_generator.state}
    if hasattr(value, "changing"):
        attributes = {name: _pack(getattr(value, name), arrays) for name in value.changing}
        return {"attributes": attributes}
    if isinstance(value, dict):
        return {"entries": {name: _pack(entry, arrays) for name, entry in value.items()}}
    if isinstance(value, list | tuple):
        return [_pack(element, arrays) for element in value]
    return value


def _resume(file: Path, state: Any) -> int:
    """Restore `state` in place, and return the number of sweeps that were done."""
    try:
        with safe_open(file, "numpy") as checkpoint:
            layout = json.loads(checkpoint.metadata()["layout"])
            _restore(layout["state"], state, checkpoint.get_tensor)
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"The checkpoint {file} is damaged. Delete it to start again.") from error
    return layout["sweep"]


def _restore(packed_state: Any, state: Any, read_array: Callable[[str], np.ndarray]) -> None:
    """Invert `_pack`. Objects and generators are updated in place, and other values replaced."""

    def unpack(packed: Any, current: Any) -> Any:
        match packed:
            case {"array": name, "kind": "Tensor"}:
                return torch.from_numpy(read_array(name)).to(state.device)
            case {"array": name}:
                return read_array(name)[()]  # an array with no axes becomes a scalar again
            case {"generator": generator_state}:
                current.bit_generator.state = generator_state
                return current
            case {"attributes": attributes}:
                for name in current.changing:
                    setattr(current, name, unpack(attributes[name], getattr(current, name)))
                return current
            case {"entries": entries}:
                return {name: unpack(entry, None) for name, entry in entries.items()}
            case list():
                # The saved list may have grown longer than the current one.
                current_elements = chain(current or (), repeat(None))
                return list(map(unpack, packed, current_elements))
        return packed

    unpack(packed_state, state)
