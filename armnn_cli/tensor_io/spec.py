"""What the readers are told: which tensors make a sample, and the user's choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from armnn_cli.network import Tensor

Arrays = list[np.ndarray]
Normalization = tuple[tuple[float, ...], tuple[float, ...]]
"""Means and standard deviations: one of each, or one for each channel."""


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
    metadata_normalization: Mapping[Tensor, Normalization] = field(default_factory=dict)
    sample_rates: Mapping[Tensor, int] = field(default_factory=dict)

    def describe(self) -> str:
        return " and ".join(map(describe, self.tensors))


def describe(tensor: Tensor) -> str:
    """How messages name a tensor, as in `'image' uint8[1,224,224,3]`."""
    return f"'{tensor.name}' {tensor.describe()}"
