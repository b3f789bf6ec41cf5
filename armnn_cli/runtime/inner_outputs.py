"""Makes tensors inside a graph, such as an embedding, outputs as well."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cli.errors import InputError
from armnn_cli.network import Network
from armnn_cli.runtime.entry import find_entry


@dataclass(frozen=True)
class InnerOutputs:
    names: Sequence[str]
    signature: str | None
    subgraph: int | None


def expose(network: Network, inner: InnerOutputs) -> None:
    """Put the tensors after the entry point's own outputs. An output's own name changes nothing."""
    entry = find_entry(network, inner.signature, inner.subgraph, None)
    graph = network.graphs[entry.index]
    own = {tensor.name for tensor in graph.outputs}
    own |= {
        name for each in network.signatures.values() if each.graph == entry.index for name in each.outputs
    }
    # Outputs that lack a name of their own go by their position.
    own |= {f"{tensor.name or 'output'}_{position}" for position, tensor in enumerate(entry.outputs)}
    computed = {tensor.name: tensor for layer in reversed(graph.layers) for tensor in layer.outputs}
    for name in dict.fromkeys([inner.names] if isinstance(inner.names, str) else inner.names):
        if name in own:
            continue
        if name not in computed:
            from difflib import get_close_matches

            listed = ", ".join(f"'{tensor.name}'" for tensor in entry.outputs)
            close = [each for each in computed if name in each][-3:] or get_close_matches(name, computed)
            hint = f", and inside it {', '.join(map(repr, close))}" if close else ""
            raise InputError(f"there is no output '{name}'; the model has {listed}{hint}")
        graph.outputs = [*graph.outputs, computed[name]]
