"""Times `armnn-run` as part of a pipeline, each run in a process of its own.

    python benchmarks/pipeline.py stream micro_speech_int8.tflite
    python benchmarks/pipeline.py folder mobilenet_v2_224_uint8.tflite photo.jpg

`stream` gives the cost of a sample beyond its inference, and the peak memory, for each format.
`folder` classifies copies of a photo, beside a plain Pillow and LiteRT loop.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from armnn_cli.parsers import parse
from armnn_cli.tensor_io.dummy import random_values
from armnn_cli.tensor_io.encoding import npy_bytes

COMMAND = [sys.executable, "-m", "armnn_cli"]
SAMPLES_IN_A_WRITE = 100
ENCODERS = {
    "raw": np.ndarray.tobytes,
    "npy": npy_bytes,
    "text": lambda array: " ".join(map(str, array.ravel().tolist())).encode() + b"\n",
    "json": lambda array: json.dumps(array.tolist()).encode() + b"\n",
}
PLAIN_LOOP = """
import os, sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

model, folder, threads = sys.argv[1:]
interpreter = Interpreter(model, num_threads=int(threads))
interpreter.allocate_tensors()
source, scores = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
for name in sorted(os.listdir(folder)):
    picture = Image.open(os.path.join(folder, name)).convert("RGB")
    pixels = np.asarray(picture.resize(source["shape"][2:0:-1].tolist(), Image.BILINEAR))
    interpreter.set_tensor(source["index"], pixels[np.newaxis])
    interpreter.invoke()
    print(name, interpreter.get_tensor(scores["index"]).argmax())
"""


def pipe_through(command: list[str], sample: bytes, count: int) -> tuple[float, float]:
    """The seconds that the command takes over `count` samples, and its peak memory in MiB."""
    started = time.perf_counter()
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    assert child.stdin
    with child.stdin:
        child.stdin.writelines([sample * SAMPLES_IN_A_WRITE] * (count // SAMPLES_IN_A_WRITE))
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("armnn-run failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def stream(args: argparse.Namespace) -> None:
    command = [*COMMAND, args.model, "-c", args.compute]
    report = json.loads(subprocess.check_output([*command, "--benchmark", "--json"]))
    inference_ms = report["latency_ms"]["median"]
    graph = parse(args.model).graphs[0]
    [array] = random_values(graph, graph.inputs, seed=0)
    few, many = args.samples // 10, args.samples
    print(f"Inference: {inference_ms:.3f} ms")
    print(f"| Format | Beyond inference, ms | MiB at {few:,} | MiB at {many:,} |\n|---|---|---|---|")
    for form in args.formats:
        reading = [*command, "-", "--input-format", form, "--raw-input"]
        (short_s, short_mib), (long_s, long_mib) = (
            pipe_through(reading, ENCODERS[form](array), count) for count in (few, many)
        )
        beyond_ms = (long_s - short_s) * 1e3 / (many - few) - inference_ms
        print(f"| {form} | {beyond_ms:.3f} | {short_mib:.1f} | {long_mib:.1f} |", flush=True)


def folder(args: argparse.Namespace) -> None:
    ours = [*COMMAND, args.model, "-c", args.compute, "--top", "1"]
    subprocess.run([*ours, args.picture], check=True, capture_output=True)  # Fills the kernel cache.
    with tempfile.TemporaryDirectory() as pictures:
        for number in range(args.pictures):
            shutil.copy(args.picture, Path(pictures, f"{number:06}.jpg"))
        commands = {"armnn-run": [*ours, pictures]}
        for threads in sorted({1, os.cpu_count() or 1}):
            name = f"Pillow and LiteRT, num_threads={threads}"
            commands[name] = [sys.executable, "-c", PLAIN_LOOP, args.model, pictures, str(threads)]
        print("| Program | Seconds | Pictures a second | Class |\n|---|---|---|---|")
        for name, command in commands.items():
            started = time.perf_counter()
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            seconds = time.perf_counter() - started
            answer = printed.splitlines()[-1].split()[1]
            print(f"| {name} | {seconds:.2f} | {args.pictures / seconds:.0f} | {answer} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--compute", default="CpuAcc,CpuRef")
    modes = parser.add_subparsers(required=True)

    of_stream = modes.add_parser("stream")
    of_stream.add_argument("model", help="a model with one input")
    of_stream.add_argument("--samples", type=int, default=100_000)
    of_stream.add_argument("--formats", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    of_stream.set_defaults(mode=stream)

    of_folder = modes.add_parser("folder")
    of_folder.add_argument("model", help="a classifier with a uint8 NHWC input")
    of_folder.add_argument("picture", help="a JPEG")
    of_folder.add_argument("--pictures", type=int, default=1000)
    of_folder.set_defaults(mode=folder)

    args = parser.parse_args()
    args.mode(args)


if __name__ == "__main__":
    main()
