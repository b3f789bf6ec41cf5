"""A trial: a few lines of OpenCL C with a known answer. The device runs it in a child process."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

Launch = Literal["copied", "in place", "pinned", "host call"]
"""How `in` and `out` reach the kernel:

- `copied`: through an ordinary buffer.
- `in place`: they are host memory, which is neither copied nor mapped.
- `pinned`: `in` starts with the address of pinned host memory, which stands for `out`.
- `host call`: in place. The kernel puts the address of an `int f(global int* out)` in `out`, and the host
  calls that.
"""


@dataclass(frozen=True, eq=False)
class Trial:
    """One work-group runs `body`, which reads `global const int* in` and writes `global int* out`.

    Both are aligned for any vector, and may be cast to other types. Take operands from `in`, or else the
    compiler works out the answer and the instruction is never run.

        Trial("sdot", "int4 sum = 0; DOT_CHAR(sum, vload4(0, in), vload4(1, in)); vstore4(sum, 0, out);",
              given=bytes_in, expected=sums, prelude=(source_that_defines_the_macro,))
    """

    name: str
    """Completes "it failed a trial of ..."."""
    body: str
    given: np.ndarray
    expected: np.ndarray
    """Compared bit for bit."""
    prelude: tuple[str, ...] = ()
    """The pieces of source that the body needs at file level. Trials that run together share equal ones."""
    launch: Launch = "copied"
    threads: int = 1

    @cached_property
    def digest(self) -> str:
        text = "\0".join([self.body, *self.prelude, self.launch, str(self.threads)])
        return hashlib.sha256(text.encode() + self.given.tobytes() + self.expected.tobytes()).hexdigest()[:32]


A_KERNEL = Trial("a simple kernel", "out[0] = in[0] + in[1];", np.array([2, 3], "i4"), np.array([5], "i4"))


def program_of(trials: Sequence[Trial]) -> str:
    """One kernel for all, since PoCL compiles and links each by itself. PoCL 5 aborts on assembly in one."""
    functions = [
        f"__attribute__((noinline)) static void trial{number}(global const int* in, global int* out) {{\n"
        f"{trial.body}\n}}"
        for number, trial in enumerate(trials)
    ]
    calls = [f"  if (number == {number}) trial{number}(in, out);" for number in range(len(trials))]
    kernel = ["kernel void run_trial(int number, global const int* in, global int* out) {", *calls, "}"]
    return "\n".join(
        [*dict.fromkeys(piece for trial in trials for piece in trial.prelude), *functions, *kernel]
    )
