"""Runs the prefill and decode signatures of a language model over their shared cache."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Tensor
from armnn_cli.network.model_file import ModelFile
from armnn_cli.network.quantization.affine import dequantize
from armnn_cli.parsers import parse
from armnn_cli.parsers.source import open_file
from armnn_cli.runtime import Session, load

_ROLES = {
    "tokens": "tokens",
    "token_ids": "tokens",
    "input_pos": "positions",
    "positions": "positions",
    "mask": "mask",
    "attn_mask": "mask",
    "param_tensor": "span",
    "embeddings": "embedder",
    "per_layer_embeddings": "per_layer_embedder",
}
"""What each input is for, by the exporters' names. An embedder is another model in the bundle."""
_HIDDEN_SHARE = 0.7
"""A masked position gets this share of the lowest float, so that adding a score cannot overflow."""
_MOST_PADDING_PER_TOKEN = 32


class Phase:
    """A signature that takes `size` tokens at a time. `arrays` are its latest inputs."""

    def __init__(self, name: str, session: Session, embedders: dict[str, Session]) -> None:
        self.name, self.session, self.arrays = name, session, session.input_arrays()
        self._embedders = embedders
        self._inputs = {
            _role(tensor): array for tensor, array in zip(session.inputs, self.arrays, strict=True)
        }
        if "positions" not in self._inputs or self._inputs.keys().isdisjoint({"tokens", *embedders}):
            raise UnsupportedError(f"the signature {name!r} does not take tokens and their positions")
        self.size = self._inputs["positions"].size
        self._offsets = np.arange(self.size)
        self._mask = self._inputs.get("mask")
        self.mask_length = 0 if self._mask is None else self._mask.shape[-1]
        self._masked_from = -2
        for tensor in session.inputs:
            if _role(tensor) == "mask":
                self._shown, self._hidden = _mask_values(tensor)
            elif _role(tensor) == "tokens" and tensor.size != self.size:
                raise UnsupportedError(
                    f"the signature {name!r} takes a batch; export it with a batch size of 1"
                )

    def run(self, tokens: Sequence[int], start: int) -> list[np.ndarray]:
        """Fewer tokens than `size` are padded."""
        for role, array in self._inputs.items():
            if self.size == 1 and role in ("positions", "tokens"):  # The quickest way, for each new token.
                array.fill(start if role == "positions" else tokens[0])
            elif role == "positions":
                array.flat[:] = self._offsets + start
            elif role == "tokens":
                array.flat[:] = [*tokens, *[0] * (self.size - len(tokens))]
            elif role == "mask":
                self._set_mask(array, start)
            elif role == "span":
                array.flat[:3] = start, start + len(tokens), start + len(tokens)
            else:
                for row, token in zip(array.reshape(self.size, -1), tokens, strict=False):
                    row[:] = _embedding(self._embedders[role], token)
        return self.session.run(*self.arrays)

    def _set_mask(self, mask: np.ndarray, start: int) -> None:
        """Each token sees those before it, and itself."""
        if self.size == 1 and start == self._masked_from + 1:
            mask[..., start] = self._shown
        else:
            is_shown = np.arange(self.mask_length) <= (self._offsets + start)[:, None]
            mask[...] = np.where(is_shown, self._shown, self._hidden).reshape(mask.shape)
        self._masked_from = start


class Decoder:
    """`length` tokens are in the cache, which has room for `capacity`."""

    def __init__(self, file: ModelFile, max_tokens: int, options: dict[str, Any]) -> None:
        session = load(file, signature="decode", feedback="auto", **options)
        members = [role for role in map(_role, session.inputs) if role.endswith("embedder")]
        self._embedders = {name: _load_embedder(open_file(file, name), options) for name in members}
        self.decode = Phase("decode", session, self._embedders)
        outputs = [tensor.name for tensor in session.outputs]
        if "logits" not in outputs or self.decode.size != 1:
            raise UnsupportedError("the signature 'decode' does not give the logits of one token")
        self._logits_at = outputs.index("logits")

        graph = session.network.graphs[session.graph_index]
        states = [layer.output.shape for layer in graph.layers if layer.op == "READ_VARIABLE"]
        slots = self.decode.mask_length or max(size for shape in states for size in (1, *shape))
        self._slots, self.capacity, self.length = slots, min(slots, max_tokens or slots), 0
        # Later tokens overwrite padding in a cache with a slot for each, but a recurrent state would keep it.
        self._may_pad = all(slots in shape for shape in states)
        self._chunk_names = {
            tensor.size: name
            for name, signature in session.network.signatures.items()
            for key, tensor in signature.inputs.items()
            if name.startswith("prefill") and _ROLES.get(key) == "positions" and tensor.size
        }
        prefills = (session.network.signatures[name] for name in self._chunk_names.values())
        self.pad_tokens = {
            token for each in prefills for token in _pad_tokens(session.network.graphs[each.graph])
        }
        self.prefills: dict[int, Phase] = {}
        """Those that have been needed, by their size."""

    def chunks(self, tokens: Sequence[int]) -> list[Phase]:
        """The phases that take in these tokens, in order. Each is compiled when it is first needed."""
        # A prefill would keep its pad token out of a recurrent state, so `decode` takes that one.
        ends = [at for at, token in enumerate(tokens) if token in self.pad_tokens and not self._may_pad]
        ends.append(len(tokens))
        phases, done = [], 0
        while done < len(tokens):
            size = self._chunk_size(ends[bisect_left(ends, done)] - done, self._slots - done)
            if size > 1 and size not in self.prefills:
                name = self._chunk_names[size]
                self.prefills[size] = Phase(name, self.decode.session.signature(name), self._embedders)
            phases.append(self.prefills.get(size, self.decode))
            done += size
        return phases

    def _chunk_size(self, count: int, room: int) -> int:
        """A chunk that reached past the cache's end would be moved back, over earlier tokens."""
        most = min(count * _MOST_PADDING_PER_TOKEN if self._may_pad else count, room)
        sizes = [size for size in self._chunk_names if size <= most]
        return min((size for size in sizes if size >= count), default=max(sizes, default=1))

    def prefill(self, tokens: Sequence[int]) -> None:
        """Starts afresh with these tokens."""
        self.decode.session.reset()
        self.length = 0
        for phase in self.chunks(tokens):
            chunk = tokens[self.length : self.length + phase.size]
            phase.run(chunk, self.length)
            self.length += len(chunk)

    def step(self, token: int) -> np.ndarray:
        """Takes in one token, and gives the logits of the next."""
        logits = self.decode.run((token,), self.length)[self._logits_at].ravel()
        self.length += 1
        if logits.dtype.kind in "iu":
            return dequantize(logits, self.decode.session.outputs[self._logits_at])
        return logits.astype(np.float32, copy=False)


def _role(tensor: Tensor) -> str:
    if tensor.name not in _ROLES:
        raise UnsupportedError(f"generating text cannot fill the model's input {tensor.name!r}")
    return _ROLES[tensor.name]


def _pad_tokens(prefill: Graph) -> Iterator[int]:
    """Exports tell padding from tokens by comparing them with a constant."""
    for layer in prefill.layers:
        if layer.op in ("EQUAL", "NOT_EQUAL") and not set(layer.inputs).isdisjoint(prefill.inputs):
            yield from (
                int(each.data.item()) for each in layer.inputs if each.data is not None and each.size == 1
            )


def _mask_values(mask: Tensor) -> tuple[Any, Any]:
    """The mask's value for a position that is shown, and for one that is hidden."""
    if mask.dtype.kind == "b":
        return True, False
    if mask.dtype.kind in "iu":
        return mask.zero_point, np.iinfo(mask.dtype).min
    return 0, float(np.finfo(np.float16 if mask.dtype == np.float16 else np.float32).min) * _HIDDEN_SHARE


def _load_embedder(file: ModelFile, options: dict[str, Any]) -> Session:
    """The signature that takes one token."""
    network = parse(file)
    sizes = [[tensor.size for tensor in graph.inputs] for graph in network.graphs]
    for index in [*(signature.graph for signature in network.signatures.values()), 0]:
        if sizes[index] == [1]:
            return load(file, subgraph=index, **options)
    raise UnsupportedError(f"{file.member!r} has no signature for one token")


def _embedding(embedder: Session, token: int) -> np.ndarray:
    (taken,) = embedder.inputs
    return embedder.run(np.full(taken.shape, token, taken.dtype))[0].ravel()
