"""Loading the model as the command line asks, and finding its tensors by name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from armnn_cli.cli.settings import Settings
from armnn_cli.errors import InputError, ModelError
from armnn_cli.garbage import seldom_collected
from armnn_cli.network import Signature, Tensor
from armnn_cli.network.model_file import ModelFile
from armnn_cli.parsers import parse
from armnn_cli.parsers.metadata import Metadata
from armnn_cli.parsers.source import open_file
from armnn_cli.runtime import Session, load
from armnn_cli.runtime.entry import find_entry
from armnn_cli.runtime.feedback import Feedback, feed_back
from armnn_cli.tasks.recognition import session_metadata

_OTHER_MODELS = {".armnn": "Arm NN's serialized", ".onnx": "ONNX"}


def load_keywords(settings: Settings) -> dict[str, Any]:
    """What `armnn_cli.load` takes after the model."""
    return {
        "compute": list(settings.compute) or None,
        "signature": settings.signature,
        "subgraph": settings.subgraph,
        "input_shapes": _input_shapes(settings),
        "feedback": settings.feedback,
        "inner_outputs": settings.output_names,
        **settings.backend_options(),
    }


@seldom_collected()
def open_session(settings: Settings, **overrides: Any) -> Session:
    return load(model_file(settings), **load_keywords(settings) | overrides)


def model_file(settings: Settings) -> ModelFile:
    return open_file(model_source(settings.model), settings.member)


@cache
def model_source(model: Path) -> Path | bytes:
    """A model in a pipe can be read only once."""
    if kind := _OTHER_MODELS.get(model.suffix.lower()):
        raise ModelError(f"{model}: {kind} models ({model.suffix}) are not supported, only TFLite ones")
    return model.read_bytes() if model.is_fifo() else model


def _input_shapes(settings: Settings) -> Sequence[tuple[int, ...]] | None:
    """In the model's order."""
    shapes, names = settings.input_shapes, settings.input_names
    if not shapes or not names:
        return shapes or None
    if len(shapes) != len(names):
        raise InputError(f"-s has {len(shapes)} shapes for the {len(names)} inputs that -i names")
    network = parse(model_file(settings))
    if settings.feedback:
        feed_back(network, Feedback(settings.feedback, settings.signature, settings.subgraph, None))
    entry = find_entry(network, settings.signature, settings.subgraph, None)
    graph = network.graphs[entry.index]
    order = _input_order(names, Ports(entry.inputs, graph.inputs, network.signatures.values(), "input"))
    return [shapes[order.index(position)] for position in range(len(shapes))]


class Ports:
    """A model's inputs or outputs, each under a name of its own, and the other names that they have."""

    def __init__(
        self,
        tensors: Sequence[Tensor],
        in_graph: Sequence[Tensor],
        signatures: Iterable[Signature],
        kind: str,
    ) -> None:
        self.kind = kind
        self.tensors: list[Tensor] = []
        for position, tensor in enumerate(tensors):
            is_taken = not tensor.name or any(tensor.name == other.name for other in self.tensors)
            self.tensors.append(
                replace(tensor, name=f"{tensor.name or kind}_{position}") if is_taken else tensor
            )
        named = [(tensor.name, tensor) for tensor in in_graph]
        named += [pair for each in signatures for pair in getattr(each, f"{kind}s").items()]
        self.by_name = {
            name: self.tensors[in_graph.index(tensor)] for name, tensor in named if tensor in in_graph
        }
        self.by_name |= {tensor.name: tensor for tensor in self.tensors}

    def positions(self, names: Sequence[str]) -> list[int]:
        """The positions of the named tensors, or of all if there are no names."""
        for name in names:
            if name not in self.by_name:
                known = ", ".join(f"'{tensor.name}'" for tensor in self.tensors)
                raise InputError(f"there is no {self.kind} '{name}'; the model has {known}")
        chosen = dict.fromkeys(self.by_name[name] for name in names) or self.tensors
        return [self.tensors.index(tensor) for tensor in chosen]


def _input_order(names: Sequence[str], inputs: Ports) -> list[int]:
    order = inputs.positions(names)
    if missing := [tensor.name for position, tensor in enumerate(inputs.tensors) if position not in order]:
        raise InputError(f"-i must name every input, and leaves out '{missing[0]}'")
    return order


class LoadedModel:
    """A session, with the inputs and outputs that the command line has chosen."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self.session, self._settings = session, settings
        self.graph = session.network.graphs[session.graph_index]
        signatures = session.network.signatures.values()
        self.inputs = Ports(session.inputs, self.graph.inputs, signatures, "input")
        self.outputs = Ports(session.outputs, self.graph.outputs, signatures, "output")
        self.input_order = _input_order(settings.input_names, self.inputs)
        self.output_order = self.outputs.positions(settings.output_names)

    @cached_property
    def metadata(self) -> Metadata:
        return session_metadata(self.session)
