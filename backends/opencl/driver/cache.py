"""A store of checksummed blobs in the user's cache folder.

It never fails: a damaged or missing entry reads as None, and one that cannot be written is dropped.
"""

import contextlib
import functools
import hashlib
import logging
import os
import stat
from pathlib import Path

import platformdirs

MAX_BYTES = 2 << 30
MAX_FILES = 4096
DIGEST_BYTES = hashlib.sha256().digest_size

log = logging.getLogger("armnn_cli")


def read(key: str) -> bytes | None:
    try:
        path = _path(key)
        payload = unseal(key, path.read_bytes())
    except OSError:
        return None
    mark_used(path)
    return payload


def write(key: str, payload: bytes | memoryview) -> None:
    if memoryview(payload).nbytes > MAX_BYTES // 2:
        return  # It would push out all the rest.
    try:
        path = _path(key)
        write_atomically(path, _digest(key, payload), payload)
        trim(path.parent, MAX_BYTES, MAX_FILES)
    except OSError as error:
        _note_once(f"cannot write to the cache in {_root()} ({error.strerror}), so each start compiles again")


def folder(name: str) -> Path:
    """A folder in the cache that only this user can enter. It holds code that we run."""
    root = _root()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix":
        status = root.stat()
        if status.st_uid != os.geteuid():
            raise PermissionError(0, "it belongs to another user")
        if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            root.chmod(0o700)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name


def seal(key: str, payload: bytes) -> bytes:
    return _digest(key, payload) + payload


def unseal(key: str, sealed: bytes) -> bytes | None:
    payload = sealed[DIGEST_BYTES:]
    return payload if sealed[:DIGEST_BYTES] == _digest(key, payload) else None


def write_atomically(path: Path, *parts: bytes | memoryview) -> None:
    """Readers see the old file or the new one. The checksum covers a power cut, so there is no sync."""
    partial = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with partial.open("xb") as file:
            file.writelines(parts)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)  # The least recently used go first.


def _root() -> Path:
    return platformdirs.user_cache_path("armnn-cli", appauthor=False)


def _path(key: str) -> Path:
    return folder("blobs") / hashlib.sha256(key.encode()).hexdigest()


def _digest(key: str, payload: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(payload)
    return digest.digest()


def trim(blobs: Path, most_bytes: int, most_files: int) -> None:
    """Keep the newest files that fit. What a killed writer left behind ages out with the rest."""
    files = []
    for entry in os.scandir(blobs):
        with contextlib.suppress(FileNotFoundError):  # Other processes trim too.
            files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(files, reverse=True), 1):
        total += size
        if total > most_bytes or count > most_files:
            Path(path).unlink(missing_ok=True)


@functools.cache
def _note_once(message: str) -> None:
    log.warning("%s", message)
