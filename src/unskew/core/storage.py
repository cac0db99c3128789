"""A model on disk: a folder with `manifest.json` and one safetensors file. Never a pickle.

The weights file is named after its digest and the manifest is written last, so replacing the
manifest swaps one whole model for another in a single step.
"""

import json
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load, save_file

from unskew.errors import DataError, NewerFormatError
from unskew.files import check_writable, staged

FORMAT = "unskew-model"
VERSION = 1
MANIFEST = "manifest.json"


def check_destination(folder: Path) -> None:
    """Refuse a path that holds anything but a model, or that cannot be created."""
    # In this order, since another writer may turn an empty folder into a model, never the reverse.
    if folder.exists() and not (_is_empty(folder) or holds_a_model(folder)):
        raise DataError(
            f"{folder} exists and is not an unskew model, so it is left as it is. "
            "Choose another path."
        )
    check_writable(folder)


def write(folder: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Create a model folder, or replace the model in one atomically."""
    check_destination(folder)
    if not holds_a_model(folder):
        try:
            with staged(folder.resolve(), over_a_folder=False) as draft:
                draft.mkdir()
                _write_into(draft, manifest, arrays)
            return
        except DataError:
            if not holds_a_model(folder):  # otherwise another writer came first
                raise

    # Without the lock, each of two writers could remove the other's weights.
    with FileLock(folder / ".lock"):
        current = _write_into(folder, manifest, arrays)
        for stale in set(folder.glob("weights-*.safetensors")) - {current}:
            stale.unlink()


def read(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return a model folder's manifest and arrays, after checking the arrays' digest."""
    if not holds_a_model(folder):
        raise DataError(
            f"{folder} is not an unskew model: it has no readable {MANIFEST}. "
            "Give the folder that `unskew fit` wrote."
        )
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest.get("version") != VERSION:
        raise NewerFormatError(
            f"{folder} has model format {manifest.get('version')}, and this unskew reads up to "
            f"{VERSION}. Upgrade unskew."
        )

    digest = str(manifest.get("weights_sha256"))
    weights = _weights_path(folder, digest)
    try:
        content = weights.read_bytes()
    except OSError:
        content = b""
    if not content and json.loads((folder / MANIFEST).read_bytes()) != manifest:
        return read(folder)  # a writer replaced the model meanwhile
    if sha256(content).hexdigest() != digest:
        raise DataError(f"{weights} is missing or damaged. Restore the model or fit it again.")
    return manifest, load(content)


def pack_ids(ids: list[str]) -> np.ndarray:
    """Encode ids as the bytes of a JSON list, since safetensors holds no strings."""
    return np.frombuffer(json.dumps(ids).encode(), np.uint8)


def unpack_ids(packed: np.ndarray) -> list[str]:
    """Decode the result of `pack_ids`."""
    return json.loads(packed.tobytes())


def select_group(group: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Select the arrays whose names start with `group.`, and remove that prefix."""
    prefix = f"{group}."
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def prefix_group(group: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Put `group.` before each array's name."""
    return {f"{group}.{name}": array for name, array in arrays.items()}


def _write_into(folder: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Path:
    """Write the weights and then the manifest, and return the path of the weights."""
    with staged(folder / MANIFEST) as draft:
        unnamed = draft.with_name("weights")
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        try:
            # Straight to the file, since a large model has no room for a copy in memory.
            save_file(contiguous, unnamed)
        except SafetensorError as error:
            raise OSError(error) from error

        with unnamed.open("rb") as file:
            digest = file_digest(file, "sha256").hexdigest()
        header = {"format": FORMAT, "version": VERSION, "weights_sha256": digest}
        draft.write_text(json.dumps(header | manifest, indent=1, allow_nan=False) + "\n")
        unnamed.chmod(draft.stat().st_mode)  # safetensors would let only its owner read it
        return unnamed.replace(_weights_path(folder, digest))


def _weights_path(folder: Path, digest: str) -> Path:
    return folder / f"weights-{digest[:16]}.safetensors"


def holds_a_model(folder: Path) -> bool:
    try:
        return json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and not any(folder.iterdir())
