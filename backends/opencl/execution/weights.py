"""One copy of each constant on a device, for all the programs of a model."""

import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from armnn_cli.backends.opencl.codegen.image import (
    ALIGNMENT,
    Argument,
    Constant,
    Image,
    aligned_bytes,
)
from armnn_cli.backends.opencl.execution.weight_files import WeightFiles, name_of
from armnn_cli.backends.protocol import Footprint
from armnn_cli.errors import DeviceError

Memory = TypeVar("Memory")


class MissingConstant(Exception):
    """A cached image needs weights that the cache no longer has."""


@dataclass(eq=False)
class Segment(Generic[Memory]):
    """One allocation, with constants end to end. It lasts as long as a program uses one of them."""

    memory: Memory = field(init=False)
    offsets: dict[str, int] = field(default_factory=dict)
    """By the constants' names."""


@dataclass(frozen=True)
class PlacedImage(Generic[Memory]):
    """An image whose weights are on the device: the `part` of each such argument is one of the segments."""

    image: Image
    segments: list[Segment[Memory]]

    def footprint(self, working_bytes: int) -> Footprint:
        weights = sum({each.name: each.nbytes for each in self.image.constants}.values())
        return Footprint(working_bytes, weights, shares_weights=True)


class WeightStore(Generic[Memory]):
    def __init__(self, upload: Callable[[np.ndarray], Memory], most_bytes: int) -> None:
        """`most_bytes` is the limit of the device on one allocation."""
        self._upload, self._room = upload, most_bytes - ALIGNMENT
        self._homes: weakref.WeakValueDictionary[str, Segment[Memory]] = weakref.WeakValueDictionary()
        self._names: dict[Hashable, str] = {}
        """By the constants' origins."""
        self._lock = threading.Lock()

    def place(self, image: Image, keep_on_disk: bool = True) -> PlacedImage[Memory]:
        """Bring the constants that the device lacks there. Those of a new image get their names."""
        files = WeightFiles(sum(constant.nbytes for constant in image.constants))
        with self._lock:
            homes = dict(self._homes)
            for constant in image.constants:
                if constant.fill and self._names.get(constant.origin) in homes:
                    constant.fill, constant.name = None, self._names[constant.origin]
            missing = [constant for constant in image.constants if constant.name not in homes]
            for group in self._groups(missing):
                self._add_segment(group, homes, files, keep_on_disk)
            self._names |= {each.origin: each.name for each in image.constants if each.origin}
        files.trim()
        segments = list(dict.fromkeys(homes[constant.name] for constant in image.constants))
        places = [
            (homes[each.name].offsets[each.name], segments.index(homes[each.name]))
            for each in image.constants
        ]

        def moved(argument: Argument) -> Argument:
            if argument.region != "weights":
                return argument
            offset, part = places[argument.part]
            return argument._replace(offset=offset + argument.offset, part=part)

        calls = [replace(call, arguments=tuple(map(moved, call.arguments))) for call in image.calls]
        return PlacedImage(replace(image, calls=calls), segments)

    def _groups(self, constants: list[Constant]) -> list[list[Constant]]:
        groups: list[list[Constant]] = []
        room = -1
        for constant in constants:
            if constant.nbytes > self._room:
                raise DeviceError(f"a constant has {constant.nbytes} bytes, and a buffer holds {self._room}")
            if constant.nbytes > room:
                groups.append([])
                room = self._room
            groups[-1].append(constant)
            room -= constant.nbytes
        return groups

    def _add_segment(
        self, constants: list[Constant], homes: dict[str, Segment[Memory]], files: WeightFiles, keep: bool
    ) -> None:
        """Each constant is made where it will stay. Pages that duplicates leave unused take no memory."""
        segment: Segment[Memory] = Segment()
        staging, end = aligned_bytes(sum(constant.nbytes for constant in constants) + ALIGNMENT), 0
        for constant in constants:
            contents = staging[end : end + constant.nbytes]
            if constant.fill:
                constant.fill(contents)
                constant.fill, constant.name = None, name_of(contents)
                if keep:
                    files.write(constant.name, contents)
            elif constant.name not in homes and not files.read_into(constant.name, contents):
                raise MissingConstant
            if constant.name not in homes:
                homes[constant.name], segment.offsets[constant.name] = segment, end
                end += constant.nbytes
        if segment.offsets:
            # Kernels may read a little past the last constant.
            segment.memory = self._upload(_used_part(staging, end + ALIGNMENT))
            self._homes.update(dict.fromkeys(segment.offsets, segment))


def _used_part(staging: np.ndarray, size: int) -> np.ndarray:
    """Mostly duplicates: copy the rest, so that the pages on which they were made are freed."""
    if 8 * size > staging.nbytes:
        return staging[:size]
    copy = aligned_bytes(size)
    copy[...] = staging[:size]
    return copy
