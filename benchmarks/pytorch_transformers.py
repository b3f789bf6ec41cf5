"""The networks of transformer_networks.py as one writes them for speed in PyTorch.

Attention is fused, queries, keys and values are one product, and the cache is updated in place. The weights
are other random ones, and always floats, so only the time compares.
"""

from collections.abc import Callable

import torch
from torch.nn import functional

from benchmarks.transformer_networks import CACHE, Sizes

Function = Callable[..., torch.Tensor]


def _random(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype) * shape[-1] ** -0.5


def _heads(x: torch.Tensor, depth: int) -> torch.Tensor:
    return x.view(1, x.shape[1], -1, depth).transpose(1, 2)


def _joined(heads: torch.Tensor) -> torch.Tensor:
    return heads.transpose(1, 2).reshape(1, heads.shape[2], -1)


def encoder(sizes: Sizes, dtype: torch.dtype) -> Function:
    width, norm = sizes.width, _random(dtype, 2, sizes.width)
    shapes = [(3 * width, width), (width, width), (sizes.hidden, width), (width, sizes.hidden)]
    blocks = [[(_random(dtype, *s), _random(dtype, s[0])) for s in shapes] for _ in range(sizes.blocks)]

    def normed(x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (width,), norm[0], norm[1])

    def forward(x: torch.Tensor) -> torch.Tensor:
        x = x.to(dtype)
        for inward, outward, up, down in blocks:
            operands = _heads(functional.linear(normed(x), *inward), sizes.depth).chunk(3, 1)
            x = x + functional.linear(_joined(functional.scaled_dot_product_attention(*operands)), *outward)
            x = x + functional.linear(functional.gelu(functional.linear(normed(x), *up)), *down)
        return normed(x).float()

    return forward


def decoder(sizes: Sizes, vocabulary: int, start: int, dtype: torch.dtype) -> Function:
    """From embeddings at positions from `start` on to logits or, if there are several, to one number."""
    width, depth, counts = sizes.width, sizes.depth, [sizes.heads, sizes.key_heads, sizes.key_heads]
    shapes = [(sum(counts) * depth, width), (width, width), (2 * sizes.hidden, width), (width, sizes.hidden)]
    shapes += [(1, sizes.key_heads, CACHE, depth)] * 2
    blocks = [[_random(dtype, *shape) for shape in shapes] for _ in range(sizes.blocks)]
    words, gains = _random(dtype, vocabulary, width), _random(dtype, width)
    rates, first = _random(torch.float32, depth), torch.tensor(start, device="cuda")

    def normed(x: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, (width,), gains)

    def forward(x: torch.Tensor) -> torch.Tensor:
        x, positions = x.to(dtype), first + torch.arange(x.shape[1], device="cuda")
        visible, angles = positions[:, None] >= torch.arange(CACHE, device="cuda"), positions[:, None] * rates
        cosines, sines = angles.cos().to(dtype), angles.sin().to(dtype)

        def rotated(heads: torch.Tensor) -> torch.Tensor:
            low, high = heads.chunk(2, -1)
            return heads * cosines + torch.cat([-high, low], -1) * sines

        for inward, outward, up, down, keys, values in blocks:
            queries, new_keys, new_values = _heads(functional.linear(normed(x), inward), depth).split(
                counts, 1
            )
            keys.index_copy_(2, positions, rotated(new_keys))
            values.index_copy_(2, positions, new_values)
            mixed = functional.scaled_dot_product_attention(
                rotated(queries), keys, values, visible, enable_gqa=True
            )
            x = x + functional.linear(_joined(mixed), outward)
            gate, hidden = functional.linear(normed(x), up).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * hidden, down)
        return (functional.linear(normed(x), words) if x.shape[1] == 1 else x[0, -1, :1]).float()

    return forward
