"""Which functions of the device's own library work. Layers that need any other are refused."""

import math

import numpy as np

from armnn_cli.backends.opencl.driver import Device, Trial
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.targets.gpu.portable.dialect import NEEDS

_X, _Y = 2.5, 0.75
_RESULTS = {
    **{name: getattr(math, name)(_X) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "erf")},
    "rsqrt": _X**-0.5,
    "round": 3.0,
}
_RESULTS_OF_TWO = {name: getattr(math, name)(_X, _Y) for name in ("pow", "atan2", "fmod")}
_FUNCTIONS = [
    Trial(
        name,
        f"""const float x = as_float(in[0]), y = as_float(in[1]), right = as_float(in[2]);
        *out = fabs({name}({operands}) - right) <= 1e-5f * fabs(right);""",
        given=np.array([_X, _Y, result], np.float32),
        expected=np.ones(1, np.int32),
    )
    for operands, results in (("x", _RESULTS), ("x, y", _RESULTS_OF_TWO))
    for name, result in results.items()
]
_DOUBLES = Trial(
    "float64",
    "global const double* x = (global const double*)in; *(global double*)out = floor(x[0] / x[1]);",
    given=np.array([2.0**52, 3]),
    expected=np.array([2.0**52 // 3]),
    prelude=("#pragma OPENCL EXTENSION cl_khr_fp64 : enable",),
)


def abilities_of(device: Device) -> Abilities:
    passed = device.passed([*NEEDS, *_FUNCTIONS, *([_DOUBLES] if device.cl_device.double_fp_config else [])])
    lacking = frozenset(trial.name for trial in _FUNCTIONS if trial not in passed)
    return Abilities(has_doubles=_DOUBLES in passed, lacking_functions=lacking)
