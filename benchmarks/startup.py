"""Time whole processes: `armnn-run` on one model, beside a minimal LiteRT script.

    python -m benchmarks.startup MODEL

The first run has an empty cache, so it tries the device and compiles. The memory is the peak resident size.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

LITERT_SCRIPT = """
import sys
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.invoke()
"""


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
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    ours, litert = ["-m", "armnn_cli", args.model, "-N"], ["-c", LITERT_SCRIPT, args.model]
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
