"""Other runtimes on a GPU. Each needs its own packages, which are imported only when it is asked for."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

Run = Callable[[], list[np.ndarray]]


def litert_gpu(model: bytes, inputs: list[np.ndarray]) -> Iterator[Run]:
    """LiteRT's GPU accelerator in float32 and in float16. It needs the Vulkan and EGL loaders."""
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.gpu_options import GpuOptions
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import Options

    details = Interpreter(model_content=model).get_output_details()

    def runner(exact: bool) -> Run:
        settings = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=exact))
        with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
            file.write(model)
            file.flush()
            compiled = CompiledModel.from_file(file.name, options=settings)
        writers, readers = compiled.create_input_buffers(0), compiled.create_output_buffers(0)

        def run() -> list[np.ndarray]:
            for buffer, array in zip(writers, inputs, strict=True):
                buffer.write(array)
            compiled.run_by_index(0, writers, readers)
            pairs = zip(readers, details, strict=True)
            return [buffer.read(int(np.prod(detail["shape"])), detail["dtype"]) for buffer, detail in pairs]

        return run

    return map(runner, (True, False))


def pytorch(model: bytes, inputs: list[np.ndarray], half: bool) -> Iterator[Run]:
    """cuDNN under a CUDA graph with pinned arrays, without and with Inductor. TF32 is off."""
    import torch

    from benchmarks.pytorch_network import network_function

    eager = network_function(model, torch.float16 if half else torch.float32)
    return (pytorch_graph(eager, inputs[0], compiled) for compiled in (False, True))


def pytorch_graph(eager: Callable[..., Any], given: np.ndarray, compiled: bool) -> Run:
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.compiler.reset()
    function = torch.compile(eager, dynamic=False) if compiled else eager
    pinned_input = torch.tensor(given).pin_memory()
    device_input, replay = pinned_input.cuda(), torch.cuda.CUDAGraph()
    for _ in range(3):  # Compiling and cuDNN's search cannot happen while a graph is recorded.
        function(device_input)
    torch.cuda.synchronize()
    with torch.cuda.graph(replay):
        device_output = function(device_input)
    pinned_output = device_output.cpu().pin_memory()

    def run(owner_of_the_weights: object = function) -> list[np.ndarray]:
        device_input.copy_(pinned_input, non_blocking=True)
        replay.replay()
        return [pinned_output.copy_(device_output).numpy()]

    return run
