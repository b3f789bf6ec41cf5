"""Time transformers on our backends and on LiteRT with XNNPACK or on PyTorch, in one run.

    python -m benchmarks.transformers [NETWORK or FILE ...] [--compute CpuAcc] [--peer LiteRT]

Without arguments it builds all its own networks. A language model, which has a signature `decode`, gives a
row for a prefill and one for a token at position 200. We keep its cache as state. LiteRT's time is that of
`invoke` alone, with no copy of the cache or of the logits. Other models are timed as by benchmarks.latency.
PyTorch runs only our own networks, on a GPU, in float16 if we do or if their weights are integers.
"""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import armnn_cli
from benchmarks.gpu_peers import Run, pytorch_graph
from benchmarks.latency import median_ms, ours, random_inputs, xnnpack
from benchmarks.transformer_networks import NETWORKS, PROMPT

POSITION = 200
Row = tuple[str, Run, list[Run]]
"""A name, our run, and the peer's at each of its settings."""


def step_inputs(details: dict[str, Any], start: int) -> dict[str, np.ndarray]:
    """For tokens from a position on, under a causal mask. Caches are zeros."""
    inputs = {name: np.zeros(detail["shape"], detail["dtype"]) for name, detail in details.items()}
    positions = inputs["input_pos"] = start + np.arange(inputs["input_pos"].size, dtype=np.int32)
    if "mask" in inputs:
        mask = inputs["mask"]
        is_visible = np.arange(mask.shape[-1]) <= positions[:, None]
        mask[...] = is_visible if mask.dtype == bool else np.where(is_visible, 0, -np.inf)
    if "tokens" in inputs:
        inputs["tokens"][...] = positions
    if "embeddings" in inputs:
        inputs["embeddings"][...] = np.random.default_rng(0).normal(0, 1, inputs["embeddings"].shape)
    return inputs


def language_rows(model: bytes, signatures: list[str], compute: str, fp16: bool) -> Iterator[Row]:
    decode = armnn_cli.load(model, [compute], signature="decode", feedback="auto", fp16=fp16)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    interpreters = [Interpreter(model_content=model, num_threads=n) for n in {cores, max(cores // 2, 2)}]
    prefill = next((name for name in signatures if name.startswith("prefill")), None)
    for name in filter(None, [prefill, "decode"]):
        runners = [interpreter.get_signature_runner(name) for interpreter in interpreters]
        inputs = step_inputs(runners[0].get_input_details(), POSITION if name == "decode" else 0)
        session = decode.signature(name)
        arrays = session.input_arrays()
        for each, array in zip(session.inputs, arrays, strict=True):
            array[...] = inputs[each.name]
        for runner in runners:
            runner(**inputs)
        invokes: list[Run] = [
            partial(each._interpreter_wrapper.Invoke, each._subgraph_index) for each in runners
        ]
        yield name, partial(session.run, *arrays), invokes


def pytorch_rows(name: str, model: bytes, compute: str, fp16: bool) -> Iterator[Row]:
    import torch

    from benchmarks import pytorch_transformers

    network: Any = NETWORKS[name]
    sizes, count = network.args
    dtype = torch.float16 if fp16 or sizes.weights != "float32" else torch.float32
    for part, run, _ in rows(model, compute, fp16):
        if part:
            start, tokens = (POSITION, 1) if part == "decode" else (0, PROMPT)
            function = pytorch_transformers.decoder(sizes, count, start, dtype)
        else:
            function, tokens = pytorch_transformers.encoder(sizes, dtype), count
        given = np.random.default_rng(0).standard_normal((1, tokens, sizes.width), np.float32)
        yield part, run, [pytorch_graph(function, given, compiled=True)]


def rows(model: bytes, compute: str, fp16: bool) -> Iterator[Row]:
    signatures = list(Interpreter(model_content=model).get_signature_list())
    if "decode" in signatures:
        yield from language_rows(model, signatures, compute, fp16)
    else:
        inputs = random_inputs(model)
        yield "", next(ours(compute, model, inputs, fp16=fp16)), list(xnnpack(model, inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=NETWORKS, help=f"files, or of {', '.join(NETWORKS)}")
    parser.add_argument("--compute", default="CpuAcc", choices=["CpuAcc", "GpuAcc"])
    parser.add_argument("--peer", default="LiteRT", choices=["LiteRT", "PyTorch"])
    parser.add_argument("--fp16", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="for each peer in each round")
    parser.add_argument("--best", action="store_true", help="take the best round, for a busy machine")
    args = parser.parse_args()
    print(f"{'model':44} {args.compute + ' ms':>10} {args.peer + ' ms':>10} {'ratio':>7}")
    for name in args.models:
        model = NETWORKS[name]() if name in NETWORKS else Path(name).read_bytes()
        rows_of = partial(pytorch_rows, name) if args.peer == "PyTorch" else rows
        for part, run, peers in rows_of(model, args.compute, args.fp16):
            times = [[median_ms(each, args.seconds) for each in (run, *peers)] for _ in range(args.rounds)]
            own, *theirs = np.min(times, axis=0) if args.best else np.median(times, axis=0)
            label = f"{Path(name).stem} {part}"
            print(f"{label:44} {own:10.4g} {min(theirs):10.4g} {min(theirs) / own:7.2f}", flush=True)


if __name__ == "__main__":
    main()
