"""Trials of the arithmetic that drivers get wrong. Each takes the target's own way to write it."""

import numpy as np

from armnn_cli.backends.opencl.driver.trials import Trial


def division_trial(quotient: str, prelude: tuple[str, ...] = ()) -> Trial:
    """Of the floats `a` and `b`, rounded correctly. Multiplying by a reciprocal makes 41 / 41 less than 1."""
    divisors = np.arange(1, 257, dtype=np.float32)
    dividends = np.concatenate([divisors, np.float32(-1.37) * divisors[::-1]])
    pairs = np.stack([dividends, np.concatenate([divisors, divisors * np.float32(0.0113)])], axis=1)
    return Trial(
        "float division",
        f"""for (int at = 0; at < {len(pairs)}; at++) {{
          const float a = as_float(in[2 * at]), b = as_float(in[2 * at + 1]);
          out[at] = as_int({quotient});
        }}""",
        pairs,
        pairs[:, 0] / pairs[:, 1],
        prelude,
    )


def long_select_trial(choice: str, prelude: tuple[str, ...] = ()) -> Trial:
    """Of the `long4`s `a` and `b`, by the `int4` `mask`."""
    a, b = np.array([-5, 1 << 40, -(1 << 50), 7], np.int64), np.array([3, -(1 << 33), 9, 1 << 35], np.int64)
    return Trial(
        "a choice between 64-bit vectors",
        f"""const long4 a = ((global const long4*)in)[0], b = ((global const long4*)in)[1];
        const int4 mask = (int4)(a.x < b.x, a.y < b.y, a.z < b.z, a.w < b.w) > 0;
        *(global long4*)out = {choice};""",
        np.concatenate([a, b]),
        np.minimum(a, b),
        prelude,
    )


def rounding_trial(down: str, up: str, to_even: str, prelude: tuple[str, ...] = ()) -> Trial:
    """Of the `float8` `x`, to whole numbers."""
    x = np.array([0.5, 1.5, 2.5, -1.5, -2.5, 0.49999997, -1.25, 8388607.5], np.float32)
    stores = [f"((global float8*)out)[{at}] = {each};" for at, each in enumerate([down, up, to_even])]
    body = "\n".join(["const float8 x = *(global const float8*)in;", *stores])
    return Trial("rounding", body, x, np.array([np.floor(x), np.ceil(x), np.rint(x)]), prelude)
