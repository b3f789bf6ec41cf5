"""The functions that portable kernels call, each in the first spelling that the device gets right."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.driver import Device, Trial
from armnn_cli.backends.opencl.driver.common_trials import division_trial, long_select_trial, rounding_trial
from armnn_cli.errors import DeviceError

NEEDS = (
    long_select_trial("bitselect(b, a, convert_long4(mask))"),
    rounding_trial("floor(x)", "ceil(x)", "rint(x)"),
)
"""A device that fails one of these is not used."""

_KHRONOS_DOT = "cl_khr_integer_dot_product"
_DOTS = {
    "cl_arm_integer_dot_product_accumulate_int8": "arm_dot_acc(a, b, 0)",
    "cl_arm_integer_dot_product_int8": "arm_dot(a, b)",
    _KHRONOS_DOT: "dot(a, b)",
}
"""By extension."""
_DOT_BYTES = (
    "static int dot_bytes_int(int x, int y) {{ const char4 a = as_char4(x), b = as_char4(y); return {}; }}"
)
_PLAIN_DOT = "a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w"
_EXACT_PRODUCTS = (
    "return fma(a, b, (TYPE)-0.0f);",
    "#pragma OPENCL FP_CONTRACT OFF\nreturn a * b;",
    "volatile TYPE product = a * b; return product;",
)
"""A product that is rounded before it is added to anything."""


@dataclass(frozen=True)
class Dialect:
    definitions: str
    build_options: str

    @classmethod
    def of(cls, device: Device, has_doubles: bool) -> "Dialect":
        options, chosen = _build_options(device.cl_device), []
        undecided = spellings(device.cl_device, has_doubles)
        while undecided:
            passed = device.passed([trials[0] for trials in undecided], options)
            chosen += passed
            failed = [trials for trials in undecided if trials[0] not in passed]
            if hopeless := next((trials[0] for trials in failed if len(trials) == 1), None):
                raise DeviceError(f"{device.name} failed every trial of {hopeless.name}")
            undecided = [trials[1:] for trials in failed]
        return cls(definitions_of(chosen), options)


def spellings(device: cl.Device, has_doubles: bool) -> list[list[Trial]]:
    """For each function, the trials of its definitions, fastest first."""
    divisions = [Path(__file__).with_name("division.cl").read_text(encoding="utf-8")]
    if _promises_division(device):  # A trial alone cannot show that every quotient is right.
        divisions.insert(0, "static float divide_float(float a, float b) { return a / b; }")
    dots = [
        f"#pragma OPENCL EXTENSION {extension} : enable\n{_DOT_BYTES.format(call)}"
        for extension, call in _DOTS.items()
        if extension in device.extensions.split()
    ]
    types = [np.float32, np.float64] if has_doubles else [np.float32]
    return [
        [division_trial("divide_float(a, b)", (each,)) for each in divisions],
        [_dot_trial(each) for each in [*dots, _DOT_BYTES.format(_PLAIN_DOT)]],
        *([_product_trial(np.dtype(type), body) for body in _EXACT_PRODUCTS] for type in types),
    ]


def definitions_of(trials: list[Trial]) -> str:
    return "".join(f"{piece}\n" for trial in trials for piece in trial.prelude)


def _promises_division(device: cl.Device) -> bool:
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def _build_options(device: cl.Device) -> str:
    options = ["-cl-fp32-correctly-rounded-divide-sqrt"] if _promises_division(device) else []
    if _KHRONOS_DOT in device.extensions.split() and device.version.startswith("OpenCL 3"):
        options.append("-cl-std=CL3.0")  # Intel's compiler declares the function only then.
    return " ".join(options)


def _dot_trial(definition: str) -> Trial:
    a, b = np.array([[1, -2, 127, -128], [-5, 6, 127, -128]], np.int8)
    expected = np.array([a.astype(int) @ b], np.int32)
    return Trial(
        "a dot product of bytes",
        "*out = dot_bytes_int(in[0], in[1]);",
        np.stack([a, b]),
        expected,
        (definition,),
    )


def _product_trial(dtype: np.dtype, body: str) -> Trial:
    """The product's last bits round away, unless the sum is fused with it."""
    type, small = ("float", 2.0**-13) if dtype == np.float32 else ("double", 2.0**-28)
    definition = f"static TYPE exact_mul_TYPE(TYPE a, TYPE b) {{\n{body}\n}}".replace("TYPE", type)
    return Trial(
        f"a {type} product that is rounded by itself",
        f"global const {type}* x = (global const {type}*)in;\n"
        f"*(global {type}*)out = exact_mul_{type}(x[0], x[0]) + x[1];",
        np.array([1 + small, -1], dtype),
        np.array([2 * small], dtype),
        ("#pragma OPENCL EXTENSION cl_khr_fp64 : enable" if type == "double" else "", definition),
    )
