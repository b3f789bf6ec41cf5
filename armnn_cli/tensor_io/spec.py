"""What the readers are told: which tensors make a sample, and the user's choices."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.parsers.metadata import TensorMetadata

Arrays = list[np.ndarray]
Normalization = tuple[tuple[float, ...], tuple[float, ...]]
"""Means and standard deviations: one of each, or one for each channel."""


class NoPictureInput(InputError):
    """No picture would do for the model, so there is no use in trying the next one."""


@dataclass(frozen=True, eq=False)
class SampleSpec:
    tensors: list[Tensor]
    """In the order in which a stream holds them."""
    aliases: Mapping[str, Tensor] = field(default_factory=dict)
    """The names that signatures give to the tensors."""
    quantize: bool = False
    """Whole numbers are real values too, not what a quantized tensor stores."""
    split: bool = False
    resize: str = "stretch"
    normalize: Normalization | None = None
    metadata: Callable[[Tensor], TensorMetadata] = lambda tensor: TensorMetadata()
    """Asked only when it is needed, so that damaged metadata stops nothing else."""

    def describe(self) -> str:
        return " and ".join(map(describe, self.tensors))


def describe(tensor: Tensor) -> str:
    """How messages name a tensor, as in `'image' uint8[1,224,224,3]`."""
    return f"'{tensor.name}' {tensor.describe()}"
