"""The file of compiled programs that a user can save and ship beside a model."""

import io
import logging
import zipfile
from pathlib import Path

from armnn_cli.backends.opencl.driver import cache
from armnn_cli.errors import InputError

MAGIC = b"armnn-run programs 1\n"

log = logging.getLogger("armnn_cli")


class Bundle:
    """After the magic and a checksum comes a zip: the device's identity, and each binary under its key."""

    def __init__(self, path: Path, identity: str, save: bool) -> None:
        self._path, self._identity, self._save = path, identity.encode(), save
        self._binaries: dict[str, bytes] = {}
        self._used: dict[str, bytes] = {}
        self._objection: str | None = self._load()

    def read(self, key: str) -> bytes | None:
        if key in self._binaries:
            self._objection = "it has no program for these shapes"
        elif self._objection and not self._save:
            log.warning("ignoring the cached network %s: %s", self._path, self._objection)
            self._objection = None
        return self._binaries.get(key)

    def add(self, key: str, binary: bytes) -> None:
        """When saving, rewrite the file with the programs that this model has used so far."""
        if not self._save or key in self._used:
            return
        self._used[key] = binary
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in {"identity": self._identity, **self._used}.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        try:
            cache.write_atomically(self._path.resolve(), MAGIC, cache.seal("bundle", buffer.getvalue()))
        except OSError as error:
            raise InputError(f"cannot write the cached network {self._path}: {error.strerror}") from error

    def _load(self) -> str:
        """Read the binaries, and return what to say if a program is not among them."""
        try:
            content = self._path.read_bytes()
        except OSError as error:
            return error.strerror or str(error)
        if not content.startswith(MAGIC):
            if self._save and (content or not self._path.is_file()):
                raise InputError(f"{self._path} is not a cached network, so it is not overwritten")
            return "it is not a cached network"
        payload = cache.unseal("bundle", content.removeprefix(MAGIC))
        if payload is None:
            return "it is damaged"
        with zipfile.ZipFile(io.BytesIO(payload)) as archive:
            if archive.read("identity") != self._identity:
                return "it is for another device or driver"
            self._binaries = {name: archive.read(name) for name in archive.namelist()}
        return "it is for another model or other settings"
