"""Time whole processes, beside a minimal LiteRT script that does the same.

    python -m benchmarks.startup MODEL [--job command|signatures|lengths]

`command` is `armnn-run MODEL -N`. `signatures` runs each signature once, on a fed-back cache.
`lengths` runs a model with a free length at 200 of them.

The first run has an empty cache, so it tries the device and compiles. The memory is the peak resident size.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

OURS = "import sys, numpy as np, armnn_cli"
LITERT = """
import os, sys, numpy as np
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1], num_threads=os.cpu_count())
"""
SCRIPTS = {
    "command": (None, "interpreter.allocate_tensors(); interpreter.invoke()"),
    "signatures": (
        """
first = armnn_cli.load(sys.argv[1], feedback="auto")
for session in [first.signature(name) for name in first.network.signatures]:
    session.run(*session.input_arrays())
""",
        """
for runner in map(interpreter.get_signature_runner, interpreter.get_signature_list()):
    runner(**{name: np.zeros(x["shape"], x["dtype"]) for name, x in runner.get_input_details().items()})
""",
    ),
    "lengths": (
        """
session = armnn_cli.load(sys.argv[1])
for length in range(1, 201):
    session.run(*[np.ones((1, length * 7 % 201), x.dtype) for x in session.inputs])
""",
        """
runner = interpreter.get_signature_runner()
for length in range(1, 201):
    runner(**{k: np.ones((1, length * 7 % 201), x["dtype"]) for k, x in runner.get_input_details().items()})
""",
    ),
}
"""For each job, our script and LiteRT's."""


def seconds_and_megabytes(arguments: list[str], cache: str) -> tuple[float, float]:
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--job", choices=SCRIPTS, default="command")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    script, their_script = SCRIPTS[args.job]
    ours = ["-c", OURS + script, args.model] if script else ["-m", "armnn_cli", args.model, "-N"]
    litert = ["-c", LITERT + their_script, args.model]
    with tempfile.TemporaryDirectory() as cache:
        runs = {"armnn-run, first run": [seconds_and_megabytes(ours, cache)], "armnn-run": [], "LiteRT": []}
        for _ in range(args.rounds):
            runs["armnn-run"].append(seconds_and_megabytes(ours, cache))
            runs["LiteRT"].append(seconds_and_megabytes(litert, cache))
    medians = {name: list(map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()}
    for name, (seconds, megabytes) in medians.items():
        print(f"{name:22} {seconds:7.3f} s {seconds / medians['LiteRT'][0]:6.1f}x {megabytes:6.0f} MiB")


if __name__ == "__main__":
    main()
