"""Public data files, fetched once into the cache: checksummed, atomic, and safe when jobs start together."""

import gzip
import hashlib
import http.client
import os
import urllib.request
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from mlplab.errors import UserError
from mlplab.runs import atomic

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    name: str
    sha256: str  # of the unpacked content, which is the same however a mirror compressed it

    @property
    def unpacked_name(self) -> str:
        return self.name.removesuffix(".gz")

    def unpack(self, download: bytes) -> bytes | None:
        """The content, if this is a sound copy."""
        try:
            content = gzip.decompress(download) if self.name.endswith(".gz") else download
        except (OSError, EOFError, zlib.error):
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None

    def is_ready(self, folder: Path) -> bool:
        path = folder / self.unpacked_name
        if not path.exists():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


def cache_folder() -> Path:
    return Path(os.environ.get("MLPLAB_DATA") or user_cache_path("mlplab")).expanduser()


def fetch(url: str, files: Sequence[RemoteFile], subfolder: str) -> list[Path]:
    """Paths of the unpacked files. A damaged one is unpacked or downloaded again."""
    folder = cache_folder() / subfolder
    try:
        if not all(file.is_ready(folder) for file in files):
            _complete(url, files, folder)
    except OSError as error:
        raise UserError(
            f"The data cannot be kept in {folder} ({error.strerror}). Mend that, or set MLPLAB_DATA to another folder."
        ) from error
    return [folder / file.unpacked_name for file in files]


def _complete(url: str, files: Sequence[RemoteFile], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        atomic.remove_partial_files(folder)
        missing = [file for file in files if not file.is_ready(folder) and not _unpack_local_copy(file, folder)]
        for position, file in enumerate(missing):
            try:
                content = _download(url, file)
            except (OSError, http.client.HTTPException, ValueError) as error:
                names = ", ".join(file.name for file in missing[position:])
                raise UserError(
                    f"Could not download from {url} ({getattr(error, 'reason', error)}).\nPut {names} in {folder}"
                ) from error
            atomic.write_bytes(folder / file.unpacked_name, content)


def _unpack_local_copy(file: RemoteFile, folder: Path) -> bool:
    archive = folder / file.name
    content = file.unpack(archive.read_bytes()) if archive.exists() else None
    if content is not None:
        atomic.write_bytes(folder / file.unpacked_name, content)
    return content is not None


def _download(url: str, file: RemoteFile) -> bytes:
    with urllib.request.urlopen(f"{url.rstrip('/')}/{file.name}", timeout=TIMEOUT_SECONDS) as response:
        content = file.unpack(response.read())
    if content is None:
        raise ValueError(f"{file.name} does not match its checksum")
    return content
