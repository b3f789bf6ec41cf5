"""Writing files whole or not at all, and never over what the command reads."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from armnn_cli.errors import InputError

_OPEN_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
"""Behind these may be a file that the shell has opened, which must not be replaced."""


@contextmanager
def file_errors(action: str, path: Path | str) -> Iterator[None]:
    """Turn the system's errors into one line that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error


def _identity(path: Path | int) -> tuple[int, int] | None:
    """What every name of one file has in common, links included."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _is_device_or_pipe(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


class FileWriter:
    """Writes the command's files, and knows which files it must leave alone."""

    def __init__(self, protected: Iterable[Path] = ()) -> None:
        self._protected: set[tuple[int, int]] = set()
        for path in protected:
            self.protect(path)

    def protect(self, path: Path | int) -> None:
        """Never write over this file, given by name or by descriptor."""
        if identity := _identity(path):
            self._protected.add(identity)

    def check(self, path: Path) -> None:
        """Refuse a path that cannot be written, so that this is known before the work is done."""
        with file_errors("write", path):
            if _is_device_or_pipe(path):
                return
            if _identity(path) in self._protected:
                raise InputError(f"will not write over {path}: this command reads it")
            if path.is_dir():
                raise InputError(f"cannot write {path}: it is a folder")
            if not path.parent.is_dir():
                raise InputError(f"cannot write {path}: there is no folder {path.parent}")

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        """A file that takes the place of `path` only once the block has ended without an error."""
        self.check(path)
        with file_errors("write", path):
            if _is_device_or_pipe(path) or str(path).startswith(_OPEN_DESCRIPTORS):
                with path.open("ab") as file:
                    yield file
                return
            target = Path(os.path.realpath(path))
            draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.part")
            try:
                with draft.open("xb") as file:
                    if target.exists():
                        shutil.copymode(target, draft)
                    yield file
                self.check(path)  # A list of inputs that is still arriving may have named it since.
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)

    def write(self, path: Path, content: bytes | str) -> None:
        with self.open(path) as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
