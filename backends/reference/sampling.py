"""Random numbers. They come from NumPy's generator, so a seed does not give LiteRT's sequence."""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.network import Layer


def _generator(layer: Layer) -> "np.random.Generator":
    """Two seeds of 0 ask for another sequence on each load.

    It is kept in the options, which the copies made for each run of a dynamic layer share.
    """
    seeds = [layer.options[name] % 2**64 for name in ("seed", "seed2")]
    return layer.options.setdefault("generator", np.random.default_rng(seeds if any(seeds) else None))


@kernel("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random_values(layer: Layer, options: BackendOptions) -> Kernel:
    generator = _generator(layer)
    draw = generator.random if layer.op == "RANDOM_UNIFORM" else generator.standard_normal
    return lambda _: draw(layer.output.shape, np.float32)


@kernel("MULTINOMIAL")
def multinomial(layer: Layer, options: BackendOptions) -> Kernel:
    generator = _generator(layer)

    def run(logits: np.ndarray, count: np.ndarray) -> np.ndarray:
        totals = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64).cumsum(1)
        draws = generator.random(layer.output.shape) * totals[:, -1:]
        classes = [
            np.searchsorted(row[:-1], wanted, "right") for row, wanted in zip(totals, draws, strict=True)
        ]
        return np.reshape(classes, layer.output.shape)

    return run
