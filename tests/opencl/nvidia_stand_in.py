"""Lets the CPU device pass for an NVIDIA card, as far as the launch and its waits go.

The PTX of one_launch.cl is replaced by OpenCL C. The other files are left out, so steps must need none.
"""

import re
from dataclasses import replace
from importlib import resources

from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia import one_launch_source, target

IN_C = {
    r"ld\.acquire.*u32": "{0} = atomic_or({1}, 0);",
    r"red\.release.*add\.u32": "atomic_add({0}, {1});",
    r"atom\.acq_rel.*add\.u32 .*, 1;": "{0} = atomic_inc({1});",
    r"st\.release.*u32": "atomic_xchg({0}, {1});",
    r".*[.]u64": "",  # The clock and its tallies.
}


def in_c(statement):
    instruction, operands = statement.groups()
    (template,) = [text for pattern, text in IN_C.items() if re.match(pattern, instruction)]
    return template.format(*re.findall(r'"=?\w"\(([^()]*)\)', operands))


def install(monkeypatch, most_polls=1 << 30):
    waits = resources.files(one_launch_source.__package__).joinpath("one_launch.cl").read_text()
    structs = one_launch_source.PROGRESS.declaration + one_launch_source.TALLY.declaration
    source = f"#define INLINE static inline\n{structs}\n{waits}"
    source = re.sub(r'asm volatile\("([^"]*)"(.*)\);', in_c, source)
    # A CPU runs the threads of a group in turn, where one would wait in vain for another. So there is one.
    for name, value in {"MOST_POLLS": most_polls, "SIGNALLER": 0, "WATCHER": 0}.items():
        source = re.sub(f"#define {name} .*", f"#define {name} {value}", source)
    machine = replace(Machine.ampere(1), group_size=1, tensor_cores=False, capability=0)
    monkeypatch.setattr(one_launch_source, "prelude", lambda _: source)
    monkeypatch.setattr(target, "machine_for", lambda _: machine)
    monkeypatch.setattr(target, "TRIALS", [trial for trial in target.TRIALS if trial.launch == "pinned"])
    monkeypatch.setattr(target.NvidiaTarget, "suits", staticmethod(lambda device: True))
