"""The bytes that a network was read from."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from armnn_cli.network import mapped_file


@dataclass(frozen=True)
class Member:
    """One of the things in a bundle."""

    name: str
    size: int
    is_model: bool
    read: Callable[[], memoryview]


@dataclass(frozen=True)
class ModelFile:
    """One TFLite flatbuffer: a whole file, a caller's bytes, or a member of a bundle."""

    data: memoryview = field(default_factory=lambda: memoryview(b""))
    path: Path | None = None
    """Of the file or the bundle, unless bytes were given."""
    member: str | None = None
    members: tuple[Member, ...] = ()
    """All that the bundle holds."""

    @cached_property
    def identity(self) -> str:
        """A key for caches, which differs for different contents. A large file is not read for it."""
        if mapped := mapped_file.file_behind(self.data):
            return f"{mapped.identity} {self.member}"
        return hashlib.sha256(self.data).hexdigest()

    def reading(self) -> AbstractContextManager[None]:
        """Surrounds any use of `data` or of the network's constants; see `mapped_file`."""
        return mapped_file.reading([self.data])

    def to_bytes(self) -> bytes:
        with self.reading():
            return bytes(self.data)
