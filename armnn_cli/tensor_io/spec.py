"""What the readers are told: which tensors make a sample, and the user's choices."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.parsers.metadata import TensorMetadata

if TYPE_CHECKING:
    from PIL.Image import Image

Arrays = list[np.ndarray]
Normalization = tuple[tuple[float, ...], tuple[float, ...]]
"""Means and standard deviations: one of each, or one for each channel."""
WholeNumbers = Literal["real", "stored", "as written"] | None
"""What whole numbers mean to a quantized tensor. `as written`: 1 is stored, 1.0 is real. None: ask."""


class AskForOption(InputError):
    """The fault is not one file's but the command's, so there is no use in trying the next file."""


@dataclass(frozen=True)
class PicturePlacement:
    """Where the user's picture lies in the model's input, as shares of the input's width and height."""

    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1


@dataclass(frozen=True)
class Origin:
    """The part of a sound or a picture that a sample was made from."""

    seconds: tuple[float, float] | None = None
    """The start and the end of a window of sound."""
    placement: PicturePlacement = PicturePlacement()
    picture: "Image | None" = None
    """Upright and whole, if the spec says to keep it."""


class Excerpt(list[np.ndarray]):
    """A sample's arrays, with their origin."""

    def __init__(self, arrays: Arrays, origin: Origin) -> None:
        super().__init__(arrays)
        self.origin = origin


NO_ORIGIN = Origin()


def origin_of(arrays: Arrays) -> Origin:
    return arrays.origin if isinstance(arrays, Excerpt) else NO_ORIGIN


@dataclass(frozen=True, eq=False)
class SampleSpec:
    tensors: list[Tensor]
    """In the order in which a stream holds them."""
    aliases: Mapping[str, Tensor] = field(default_factory=dict)
    """The names that signatures give to the tensors."""
    whole_numbers: WholeNumbers = None
    split: bool = False
    asks_about_state: bool = False
    """The model keeps state, and the user has not said whether the samples of an array share it."""
    unsized: Collection[Tensor] = ()
    """The tensors whose shapes hold a placeholder for a free size."""
    resize: str | None = None
    """By default as the metadata says, or else a stretch."""
    normalize: Normalization | None = None
    keeps_pictures: bool = False
    sample_rate: int | None = None
    """The rate that the model expects."""
    rate_inputs: Collection[Tensor] = ()
    """The inputs that tell the model a sound's sample rate."""
    metadata: Callable[[Tensor], TensorMetadata] = lambda tensor: TensorMetadata()
    """Asked only when it is needed, so that damaged metadata stops nothing else."""

    @property
    def size(self) -> int:
        """How many values a sample has; at least 1."""
        return max(sum(tensor.size for tensor in self.tensors), 1)

    def describe(self) -> str:
        return " and ".join(map(describe, self.tensors))

    def names(self, tensor: Tensor) -> list[str]:
        return list(
            dict.fromkeys([tensor.name, *(n for n, named in self.aliases.items() if named is tensor)])
        )

    def require_sizes(self) -> None:
        """Ask for `-s` if a size is free. Called for data that has no shape of its own."""
        if unsized := [tensor for tensor in self.tensors if tensor in self.unsized]:
            raise ask_for_shape(unsized[0])


def with_placeholders(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Converters store 1 for a free size. That suits a batch, but no length, height or width."""

    def has_placeholder(tensor: Tensor) -> bool:
        is_waveform = len(tensors) == len(tensor.shape) == 1 and not tensor.dtype.hasobject
        sizes = list(zip(tensor.signature or (), tensor.shape, strict=False))
        return (-1, 1) in sizes[0 if is_waveform else 1 :]

    return list(filter(has_placeholder, tensors))


def ask_for_shape(tensor: Tensor) -> AskForOption:
    sizes = ",".join("N" if size < 0 else str(size) for size in tensor.signature or ())
    return AskForOption(f"the model leaves a size of '{tensor.name}' free; give its shape with -s {sizes}")


def describe(tensor: Tensor) -> str:
    """How messages name a tensor, as in `'image' uint8[1,224,224,3]`."""
    return f"'{tensor.name}' {tensor.describe()}"
