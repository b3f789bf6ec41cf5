"""A small file that asks for too much is refused quickly, by a process that has little memory."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from armnn_cli.network import limits
from tests.metadata_builder import build_with_metadata, scores
from tests.model_builder import ModelBuilder, sparse_constant, tensor

MEMORY_CAP = 1 * limits.GIB
CPU_SECONDS_CAP = 60
RUN_EACH = """
import json, sys
import armnn_cli
from armnn_cli.parsers.metadata import read_metadata

for path in sys.argv[1:]:
    try:
        read_metadata(path)
        session = armnn_cli.load(path, ["CpuRef"])
        for array in (inputs := session.input_arrays()):
            array.fill(100_000)
        session.run(*inputs)
        print(json.dumps("it ran"))
    except armnn_cli.ArmnnError as error:
        print(json.dumps(str(error)))
"""


def huge_input(model):
    return model.build(model.op("ABS", [model.input((65536, 65536))]))


def many_dimensions(model):
    return model.build(model.op("ABS", [model.input((1,) * (limits.MAX_RANK + 1))]))


def huge_result(model):
    return model.build(model.op("TILE", [model.input((1, 1)), [2**20, 2**20]]))


def huge_folded_constant(model):
    return model.build(model.op("FILL", [[2**20, 2**20], 1.0], tensor()))


def huge_by_data(model):
    return model.build(model.op("FILL", [model.input((2,), "int32"), 1.0], tensor()))


def huge_sparse_constant(model):
    spec = sparse_constant(np.eye(2, dtype=np.float32))
    spec.shape = (2, 2**30)
    return model.build(spec)


def sparse_constant_of_many_rows(model):
    spec = sparse_constant(np.eye(2, dtype=np.float32))
    spec.shape, spec.sparsity.dimMetadata[0].denseSize = (2**28, 2), 2**28
    return model.build(spec)


def many_large_results(model):
    x = model.input((1,))
    return model.build(*(model.op("TILE", [x, [2**29]]) for _ in range(9)))


def many_large_variables(model):
    return model.build(*(tensor((2**29,), variable=True) for _ in range(9)))


def pool(model, height, width):
    x = model.input((1, 2, 2, 1))
    return model.build(model.op("MAX_POOL_2D", [x], filter_height=height, filter_width=width))


def nested(model, depth, calls):
    graphs = [model, *(model.subgraph() for _ in range(depth))]
    for graph in graphs:
        x = graph.input((1,))
        for _ in range(calls if graph is not graphs[-1] else 0):
            x = graph.op("STABLEHLO_COMPOSITE", [x], decomposition_subgraph_index=graph.index + 1)
        graph.output(graph.op("ABS", [x]))
    return model.build()


def endless_loop(model):
    condition, body = model.subgraph(), model.subgraph()
    condition.output(condition.op("EQUAL", [condition.input(())] * 2, tensor(dtype="bool")))
    body.output(body.op("ABS", [body.input(())]))
    return model.build(model.op("WHILE", [model.input(())], cond_subgraph_index=1, body_subgraph_index=2))


def zip_bomb(model):
    model.output(model.input((1,)))
    return build_with_metadata(model, outputs=[scores(["x" * limits.MAX_ZIPPED_BYTES])])


CASES = {
    "huge input": (huge_input, "'input0'): it is too large"),
    "many dimensions": (many_dimensions, f"the limit is {limits.MAX_RANK}"),
    "huge result": (huge_result, "TILE (operator 0): tensor 'tensor2' is too large"),
    "huge folded constant": (huge_folded_constant, "FILL (operator 0): tensor 'tensor2' is too large"),
    "huge by data": (huge_by_data, "FILL (operator 0): tensor 'tensor2' is too large"),
    "huge sparse constant": (huge_sparse_constant, "too large"),
    "sparse constant of many rows": (sparse_constant_of_many_rows, "does not fit its shape"),
    "many large results": (many_large_results, "need 18.0 GiB; the limit is 16 GiB"),
    "many large variables": (many_large_variables, "need 18.0 GiB; the limit is 16 GiB"),
    "long window": (lambda model: pool(model, 1, 2**17), "needs too much padding"),
    "wide window": (lambda model: pool(model, 2**15, 2**15), "needs too much padding"),
    "deepest nesting": (lambda model: nested(model, limits.MAX_NESTING, 1), "it ran"),
    "deeper nesting": (lambda model: nested(model, limits.MAX_NESTING + 1, 1), "nested past the limit"),
    "multiplying calls": (lambda model: nested(model, 12, 8), f"{limits.MAX_LAYERS:,} layers"),
    "endless loop": (endless_loop, f"WHILE (operator 0) did not end within {limits.MAX_WHILE_ITERATIONS:,}"),
    "zip bomb": (zip_bomb, "label files are past the limit"),
    "within the limits, but not the memory": (
        lambda model: model.build(model.op("TILE", [model.input((1,)), [2**29]])),
        "memory",
    ),
}


def cap_resources():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (build, _) in CASES.items():
        (folder / name).write_bytes(build(ModelBuilder()))
    result = subprocess.run(
        [sys.executable, "-c", RUN_EACH, *(folder / name for name in CASES)],
        capture_output=True,
        text=True,
        preexec_fn=cap_resources,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread's buffer counts against the cap.
    )
    assert result.returncode == 0, result.stderr
    return dict(zip(CASES, map(json.loads, result.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_under_a_cap_on_memory_and_time(name, outcomes):
    assert CASES[name][1] in outcomes[name]


def test_the_manual_states_each_limit():
    manual = (Path(__file__).parents[2] / "docs/limits.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            unit, size = ("GiB", limits.GIB) if value >= limits.GIB else ("MiB", limits.MIB)
            stated = f"{value // size} {unit}" if name.endswith("BYTES") else f"{value:,}"
            assert f"| {stated} |" in manual, name
