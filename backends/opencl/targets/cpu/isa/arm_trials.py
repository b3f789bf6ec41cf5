"""Trials that run each of arm.cl's instructions, since a driver may drop assembly without a word."""

import numpy as np

from armnn_cli.backends.opencl.driver import Trial

_SUMS = 20
"""Enough to be spread over registers of one digit and of two."""
_BYTES = (np.arange(256) * 37 + 11).astype(np.uint8)
_OPERANDS = "const int4 left = vload4(0, in), right = vload4(1, in);"


def _operands(dtype: type[np.integer]) -> tuple[np.ndarray, np.ndarray]:
    left, right = _BYTES[:32].view(dtype).astype(np.int64).reshape(2, -1)
    return left, right


def _sums_trial(name: str, statements: list[str], sums: np.ndarray, prelude: tuple[str, ...]) -> Trial:
    """Each statement adds a row of `sums` to the variable that stands in its braces."""
    numbers = range(_SUMS)
    body = [
        _OPERANDS,
        *(f"int4 sum{number} = {number};" for number in numbers),
        *(statements[number % len(statements)].format(f"sum{number}") for number in numbers),
        *(f"vstore4(sum{number}, {number}, out);" for number in numbers),
    ]
    expected = np.resize(sums, (_SUMS, 4)) + np.arange(_SUMS)[:, None]
    return Trial(name, "\n".join(body), _BYTES, expected.astype(np.int32), prelude)


def dot_product_trial(prelude: tuple[str, ...]) -> Trial:
    left, right = (side.reshape(4, 4) for side in _operands(np.int8))
    statements = [f"CHAR_BY_LANE({{}}, left, {lane}, right);" for lane in range(4)]
    sums = np.vstack([left @ right.T, (left * right).sum(axis=1)])
    return _sums_trial("sdot", [*statements, "DOT_CHAR({}, left, right);"], sums, prelude)


def matrix_product_trial(prelude: tuple[str, ...]) -> Trial:
    left, right = (side.reshape(2, 8) for side in _operands(np.int8))
    return _sums_trial("smmla", ["SMMLA({}, left, right);"], (left @ right.T).ravel(), prelude)


def neon_trial(prelude: tuple[str, ...]) -> Trial:
    chars, shorts = (np.multiply(*_operands(dtype)) for dtype in (np.int8, np.int16))
    left, right = _operands(np.int32)
    scaled = (((left * right + 2**30) >> 31) + 2**21) >> 22
    results = {
        """short8 low, high;
        SMULL_LO(low, left, right); SMLAL_CHAR_HI(low, left, right); SADALP(sum, low);
        SMULL_HI(high, left, right); SMLAL_CHAR_LO(high, left, right); sum += saddlp(high);""": (
            2 * chars.reshape(2, 4, 2).sum(axis=(0, 2))
        ),
        "SMLAL_SHORT_LO(sum, left, right); SMLAL_SHORT_HI(sum, left, right);": shorts[:4] + shorts[4:],
        "DOT_SHORT(sum, left, right);": shorts.reshape(4, 2).sum(axis=1),
        """float4 floats = 1, factors = CONVERT(left >> 24, float4);
        FLOAT_BY_LANE(floats, factors, 2, factors);
        sum = CONVERT(min_float4(max_float4(floats, (float4)(-999)), (float4)(999)), int4);""": (
            (1 + (left >> 24) * (left[2] >> 24)).clip(-999, 999)
        ),
        """const int8 scaled = scale_down8(high_mul8((int8)(left, left), (int8)(right, right)), (int8)(-22));
        sum = CONVERT(narrowed_char8(scaled, -3).lo, int4) * 256;
        sum += CONVERT(narrowed_uchar8(scaled, 9).hi, int4);""": (
            (scaled - 3).clip(-128, 127) * 256 + (scaled + 9).clip(0, 255)
        ),
        "sum = AS(from_halves4(AS(left.lo, ushort4)), int4);": (
            _BYTES[:8].view(np.float16).astype(np.float32).view(np.int32)
        ),
        "sum = AS(look_up_quarters((global const uchar16_at*)in, AS(left, uchar16)), int4);": (
            _BYTES[_BYTES[:16]].view(np.int32)
        ),
    }
    parts = (
        f"{{ int4 sum = 0; {code} vstore4(sum, {number}, out); }}" for number, code in enumerate(results)
    )
    expected = np.array(list(results.values())).astype(np.int32)
    return Trial("NEON", "\n".join([_OPERANDS, *parts]), _BYTES, expected, prelude)
