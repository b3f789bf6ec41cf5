"""What CpuAcc's code relies on, as trials for the device's self-test."""

import numpy as np

from armnn_cli.backends.opencl.driver import Trial
from armnn_cli.backends.opencl.driver.common_trials import division_trial, long_select_trial, rounding_trial
from armnn_cli.backends.opencl.targets.cpu.runtime.source import library

_VECTORS, _HOST = library("isa/vectors"), library("runtime/host")
_ONE = np.ones(1, np.int32)

NEEDS = (
    Trial(
        "atomic counters in the host's memory",
        """global ulong* counter = (global ulong*)out;
        __atomic_store_n(counter, (ulong)kept(in), __ATOMIC_RELEASE);
        __sync_fetch_and_add(counter, __atomic_load_n(counter, __ATOMIC_ACQUIRE));
        __sync_bool_compare_and_swap(counter, 2UL, 7UL);""",
        given=_ONE,
        expected=np.array([7], np.uint64),
        prelude=("__attribute__((used, noinline)) static int kept(global const int* in) { return *in; }",),
        launch="in place",
    ),
    division_trial("a / b"),
    long_select_trial("CONVERT(mask, long4) ? a : b", prelude=(_VECTORS,)),
    rounding_trial("FLOOR(x)", "CEIL(x)", "RINT(x)", prelude=(_VECTORS,)),
)
"""A device that fails one of these is not used."""

CLOCK = Trial(
    "the clock",
    """const ulong start = ticks();
    for (int turn = 0; turn < *in && ticks() == start; turn++) relax();
    *out = ticks() > start;""",
    given=np.array([1 << 20], np.int32),
    expected=_ONE,
    prelude=(_HOST,),
)
HOST_CALL = Trial(
    "a call from the host's thread",
    "*(global ulong*)out = CODE_ADDRESS(f); if (!*in) f(out);",
    given=_ONE,
    expected=np.ones(1, np.int64),
    prelude=(
        _HOST,
        "__attribute__((used, noinline)) static int f(global int* out) { return *(global long*)out = 1; }",
    ),
    launch="host call",
)


def arm_trials(has_dotprod: bool, has_i8mm: bool) -> dict[str, Trial]:
    """By the ability that each shows, for those that the system reports."""
    from armnn_cli.backends.opencl.targets.cpu.isa import arm_trials

    macros = f"#define NEON 1\n#define HAS_DOTPROD {has_dotprod:d}\n#define HAS_I8MM {has_i8mm:d}"
    prelude = (_VECTORS, macros, library("isa/arm"))
    found = {"has_neon": arm_trials.neon_trial(prelude)}
    if has_dotprod:
        found["has_dotprod"] = arm_trials.dot_product_trial(prelude)
    if has_i8mm:
        found["has_i8mm"] = arm_trials.matrix_product_trial(prelude)
    return found


def vnni_trial(lanes: int) -> Trial:
    left, right = np.arange(4 * lanes, dtype=np.uint8) * 37, np.arange(4 * lanes, dtype=np.int8) * 29
    by_bytes = (left.astype(np.int32) * right).reshape(lanes, 4).sum(axis=1)
    by_words = (left.view(np.int16).astype(np.int32) * right.view(np.int16)).reshape(lanes, 2).sum(axis=1)
    return Trial(
        "VNNI",
        f"""const int{lanes} left = vload{lanes}(0, in), right = vload{lanes}(1, in);
        int{lanes} sums = 0;
        DOT_UCHAR(sums, left, right);
        DOT_SHORT(sums, left, right);
        vstore{lanes}(sums, 0, out);""",
        given=np.concatenate([left, right.view(np.uint8)]),
        expected=(by_bytes + by_words).astype(np.int32),
        prelude=(_VECTORS, f"#define LANES {lanes}\n#define HAS_VNNI 1", library("isa/dot")),
    )


VBMI = Trial(
    "AVX-512's permutations of bytes",
    "*(global uchar64_at*)out = look_up_64((global const uchar64_at*)in, *(global const uchar64_at*)in);",
    given=np.arange(256, dtype=np.uint8) * 5,
    expected=np.arange(64, dtype=np.uint8) * 25,
    prelude=(_VECTORS, "#define HAS_VBMI 1", library("isa/tables")),
)
ROUNDING_DOWN = Trial(
    "rounding down",
    """const float16 a = as_float(in[0]), c = as_float(in[1]);
    *out = as_int16(FLOOR_TO_INT16(FLOORED_FMA16(a, a, c))).s0;""",
    given=np.array([0.875, 2**23], np.float32),
    expected=np.array([2**23], np.int32),
    prelude=(_VECTORS,),
)
