"""Get a published data set from its publisher or from a local mirror."""

import logging
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unskew.errors import DataError
from unskew.files import staged
from unskew.io.published import Published, plain_or_gzipped
from unskew.progress import Progress, silent

logger = logging.getLogger(__name__)

MIRROR = "UNSKEW_DATA_MIRROR"
_MOST_BYTES = 1 << 31
_TIMEOUT_SECONDS = 30
_RETRIES = 2

_MOVIELENS = "https://files.grouplens.org/datasets/movielens/ml-"
_MNIST = "https://www.cs.toronto.edu/~larocheh/public/datasets/binarized_mnist/binarized_mnist_"
_OUTCOMES = "https://physionet.org/files/challenge-2012/1.0.0/Outcomes-"
_CALIFORNIA = "https://ndownloader.figshare.com/files/5976036"
SHA256 = {
    f"{_MOVIELENS}100k.zip": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    f"{_MOVIELENS}1m.zip": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    f"{_MOVIELENS}20m.zip": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    f"{_MOVIELENS}25m.zip": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    f"{_MNIST}train.amat": "ad693b29f94c14277b095f5238ddefbbdaaae0939789dd2f4f0205278cee3e4d",
    f"{_MNIST}valid.amat": "1de3d397c40fe8eeb33dafd4099a1f665ec01e96d9be234aaeeac8a34930e2e2",
    f"{_MNIST}test.amat": "e6687bfea3f820c174f33b7865140b2a2dd2930ef786f35d45795fc193b5ab2c",
    f"{_OUTCOMES}a.txt": "2613ea60ccda29f87571a7d6b09ad130858a8ccd66325bd073365925026883c2",
    f"{_OUTCOMES}b.txt": "1305f29734da374a809483229a99f33a9230aa8d4fa74b1a2d6ad788136423d5",
    f"{_OUTCOMES}c.txt": "0b32dcb7753c0f18f2f5fde498a28618b8879c5e527ce0dae8ad120dd7e205c9",
    _CALIFORNIA: "aaa5c9a6afe2225cc2aed2723682ae403280c4a3695a2ddda4ffb5d8215ea681",
}
"""By address, where the publisher's own bytes are on record: MovieLens's and MNIST's in TensorFlow
Datasets, and California's in scikit-learn. Every data set is also checked against its counts.
"""


def fetch(source: Published, root: Path, progress: Progress = silent) -> Path:
    """Return the data set's folder under `root`, filling it first if it is absent or empty."""
    folder = root / source.name
    if folder.is_dir() and any(folder.iterdir()):
        return folder
    logger.info("%s comes from: %s\nTerms: %s", source.name, source.credit, source.terms)
    with staged(folder) as draft:
        if source.supplied_in:
            _copy_supplied(source, source.supplied_in, draft, folder)
            return folder
        if source.assemble and os.environ.get(MIRROR):
            origin = str(_copy_loose(source, draft))
        elif source.assemble:
            origin = source.url
            _assemble(source, draft, progress)
        else:
            archive = _mirrored(source)
            origin = str(archive or source.url)
            archive = archive or _download(source, source.url, draft.parent, progress)
            _unpack(source, archive, origin, draft)
        source.read(draft, origin)
    return folder


def _copy_supplied(source: Published, within: str, draft: Path, folder: Path) -> None:
    mirror = Path(os.environ.get(MIRROR, "")).expanduser() / within
    if not (os.environ.get(MIRROR) and _copied(source.files, mirror, draft)):
        raise DataError(
            f"unskew cannot download {source.name}. {source.needs} "
            f"The place is {folder}, or DIR/{within} with {MIRROR}=DIR."
        )
    for name in source.optional:
        _copied([name], mirror, draft)


def _copy_loose(source: Published, draft: Path) -> Path:
    mirror = Path(os.environ[MIRROR]).expanduser() / (source.mirrored_in or source.name)
    if not _copied(source.files, mirror, draft):
        raise DataError(
            f"{MIRROR} is set, but {mirror} lacks one of {', '.join(source.files)}. "
            f"Put them there, or unset {MIRROR} to download them."
        )
    return mirror


def _copied(names: Sequence[str], origin: Path, folder: Path) -> bool:
    for name in names:
        file = plain_or_gzipped(origin / name)
        if not file.is_file():
            return False
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, (folder / name).with_name(file.name))
    return True


def _assemble(source: Published, draft: Path, progress: Progress) -> None:
    assert source.assemble
    draft.mkdir()
    try:
        source.assemble(lambda url: _download(source, url, draft.parent, progress), draft)
    except (ValueError, KeyError, EOFError, tarfile.TarError) as error:
        raise DataError(
            f"A download from {source.url} is not the {source.name} data ({error}). "
            + _remedy(source)
        ) from error


def _mirrored(source: Published) -> Path | None:
    if not os.environ.get(MIRROR):
        return None
    archive = Path(os.environ[MIRROR]).expanduser() / source.name / f"{source.name}.zip"
    if not archive.is_file():
        raise DataError(
            f"{MIRROR} is set, but {archive} does not exist. "
            f"Save {source.url} there, or unset {MIRROR} to download it."
        )
    return archive


def _download(source: Published, url: str, folder: Path, progress: Progress) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    name = f"download-{url.rpartition('/')[2]}"
    files = pooch.create(
        folder, "", registry={name: SHA256.get(url)}, urls={name: url}, retry_if_failed=_RETRIES
    )
    downloader = pooch.HTTPDownloader(
        _Meter(f"downloading {source.name}", progress),
        chunk_size=1 << 16,
        timeout=_TIMEOUT_SECONDS,
        headers={"User-Agent": "unskew"},  # some hosts refuse a library's own
    )
    try:
        return Path(files.fetch(name, downloader=downloader))
    except OSError as error:
        raise DataError(f"Cannot download {url}: {error}. {_remedy(source)}") from error
    except ValueError as error:
        raise DataError(
            f"{url} does not match its checksum, so it is damaged or has changed. {_remedy(source)}"
        ) from error


@dataclass
class _Meter:
    """The progress bar that pooch expects."""

    label: str
    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, more: int) -> None:
        self.done += more
        if self.done > _MOST_BYTES:
            raise OSError(f"it is larger than {_MOST_BYTES:,} bytes")
        self.progress(self.label, min(self.done, self.total or self.done), self.total or None)

    def reset(self) -> None:
        self.done = 0

    close = reset


def _unpack(source: Published, archive: Path, origin: str, folder: Path) -> None:
    """Paths come from our own list, never from the archive, so nothing lands outside `folder`."""
    try:
        with zipfile.ZipFile(archive) as packed:
            for name in source.files:
                member = packed.getinfo(f"{source.top or source.name}/{name}")
                if member.file_size > _MOST_BYTES:
                    raise zipfile.BadZipFile(f"{name} expands to {member.file_size:,} bytes")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with packed.open(member) as content, (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise DataError(
            f"{origin} is truncated or is not the {source.name} archive ({error}). "
            + _remedy(source)
        ) from error


def _remedy(source: Published) -> str:
    by_hand = f"save {source.url} as DIR/{source.name}/{source.name}.zip"
    if source.assemble:
        by_hand = f"put {', '.join(source.files)} in DIR/{source.mirrored_in or source.name}"
    return f"Run `unskew fetch {source.name}` again, or {by_hand} and set {MIRROR}=DIR."
