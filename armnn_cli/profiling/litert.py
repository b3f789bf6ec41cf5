"""LiteRT's reference kernels, as a second opinion on a session's outputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from armnn_cli.errors import ArmnnError
from armnn_cli.runtime import Session


class LiteRtReference:
    """Runs the session's entry point, and keeps a state of its own."""

    def __init__(self, session: Session, signature: str | None) -> None:
        try:
            from ai_edge_litert import interpreter
        except ImportError as error:
            raise ArmnnError("comparing with LiteRT needs it: pip install ai-edge-litert") from error
        if session.graph_index and signature is None:
            raise ArmnnError("LiteRT runs a subgraph other than the first only by its --signature")
        self._module, self._session, self._signature = interpreter, session, signature
        self._content = session.network.file.to_bytes()
        self.reset()

    def reset(self) -> None:
        resolver = self._module.OpResolverType.BUILTIN_REF
        with _litert_errors():
            self._interpreter = self._module.Interpreter(
                model_content=self._content, experimental_op_resolver_type=resolver
            )
            if self._signature is None:
                self._interpreter.allocate_tensors()

    def run(self, *arrays: np.ndarray) -> list[np.ndarray]:
        with _litert_errors():
            return self._run_first_graph(arrays) if self._signature is None else self._run_signature(arrays)

    def _run_first_graph(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        interpreter = self._interpreter
        inputs = list(zip(interpreter.get_input_details(), arrays, strict=True))
        if any(tuple(detail["shape"]) != array.shape for detail, array in inputs):
            for detail, array in inputs:
                interpreter.resize_tensor_input(detail["index"], np.array(array.shape, np.int32))
            interpreter.allocate_tensors()
        for detail, array in inputs:
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    def _run_signature(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        named = {tensor.name: array for tensor, array in zip(self._session.inputs, arrays, strict=True)}
        results = self._interpreter.get_signature_runner(self._signature)(**named)
        return [results[tensor.name] for tensor in self._session.outputs if tensor.name in results]


@contextmanager
def _litert_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise ArmnnError(f"LiteRT cannot run the model: {' '.join(str(error).split())}") from error
