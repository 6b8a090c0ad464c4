"""Public data files, fetched once into the cache: checksummed, atomic, and safe when jobs start together."""

import errno
import gzip
import hashlib
import io
import os
import socket
import zlib
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlretrieve

from filelock import FileLock
from platformdirs import user_cache_path
from torchvision.datasets.utils import download_url

from mlplab.errors import UserError
from mlplab.runs import atomic

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    name: str
    sha256: str  # of the extracted content, which is the same however a mirror compressed it

    def path(self, folder: Path) -> Path:
        return folder / self.name.removesuffix(".gz")

    def is_ready(self, folder: Path) -> bool:
        path = self.path(folder)
        return path.exists() and _sha256(path, path.stat().st_size, path.stat().st_mtime_ns) == self.sha256

    def extract(self, archive: Path, folder: Path) -> bool:
        """Write the content into the folder if it matches the checksum, and return whether it did."""
        try:
            content = gzip.decompress(archive.read_bytes()) if self.name.endswith(".gz") else archive.read_bytes()
        except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
            return False
        if matches := hashlib.sha256(content).hexdigest() == self.sha256:
            atomic.write_bytes(self.path(folder), content)
        return matches


@cache
def _sha256(path: Path, size: int, modified: int) -> str:
    """Hash a file. The size and the time are in the cache's key, so that a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("MLPLAB_DATA") or user_cache_path("mlplab")).expanduser()


def fetch(url: str, files: Sequence[RemoteFile], subfolder: str) -> list[Path]:
    """Return the paths of the extracted files. A missing or damaged one is extracted or downloaded again."""
    folder = cache_folder() / subfolder
    try:
        if not all(file.is_ready(folder) for file in files):
            _complete(url, files, folder)
    except OSError as error:
        raise UserError(
            f"The data cannot be kept in {folder} ({error.strerror}). Mend that, or set MLPLAB_DATA to another folder."
        ) from error
    return [file.path(folder) for file in files]


def _complete(url: str, files: Sequence[RemoteFile], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        atomic.remove_partial_files(folder)
        missing = [file for file in files if not (file.is_ready(folder) or file.extract(folder / file.name, folder))]
        for position, file in enumerate(missing):
            with atomic.replacing(folder / file.name) as archive:
                try:
                    _download(f"{url.rstrip('/')}/{file.name}", archive)
                    if not file.extract(archive, folder):
                        raise ValueError(f"{file.name} does not match its checksum")
                except (OSError, HTTPException, ValueError, RuntimeError) as error:
                    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
                        raise
                    names = ", ".join(file.name for file in missing[position:])
                    raise UserError(
                        f"Could not download from {url} ({getattr(error, 'reason', error)}).\nPut {names} in {folder}"
                    ) from error


def _download(url: str, path: Path) -> None:
    # torchvision has no argument for a timeout or for hiding its progress bar, and fails on file: URLs.
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)
    try:
        with redirect_stderr(io.StringIO()):
            if url.startswith("http"):
                download_url(url, path.parent, path.name)
            else:
                urlretrieve(url, path)
    finally:
        socket.setdefaulttimeout(previous)
