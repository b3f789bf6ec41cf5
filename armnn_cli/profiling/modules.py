"""Short module paths, such as `layers.7.self_attn`, from the names that converters give to tensors.

A converter joins the names of all the operations that it has merged with semicolons, and each is a list of
scopes between slashes. TensorFlow's scopes are layers' names and end with the operation's, as in
`model/dense_1/MatMul`. Those of litert-torch are a class and an attribute, as in `torch.nn.Linear_q_proj`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from armnn_cli.network import Layer, cost

ModulePath = tuple[str, ...]

MAX_DEPTH = 16
MAX_PLAIN_NAME = 40
"""A longer name is shown as its module."""
_TORCH_SCOPE = re.compile(r"(?:\w+\.)+(?P<type>_?[A-Z][^_.]*)(?:_(?P<attribute>.+))?")
_TORCH_PRODUCT = re.compile(r"\.(Linear|Conv\w*?)_[^/]*$")
_TENSORFLOW_PRODUCT = re.compile(r"/(Conv[123]D|convolution|depthwise|MatMul|Tensordot|Einsum)[^/]*$")
_KERAS_BLOCK = re.compile(r"(.*?block_?\d+[a-z]?)_(.+)")
_DOT_BEFORE_NAME = re.compile(r"\.(?!\d)")


class ModulePaths:
    """The paths of one model's layers, without the scopes that they all share."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        merged = {layer: _merged_names(layer.name) for layer in layers}
        uses = Counter(name for layer, names in merged.items() if cost.has_macs(layer) for name in set(names))
        self._names = {layer: _own_name(layer, names, uses) for layer, names in merged.items()}
        self._scopes = {layer: _scopes(name) for layer, name in self._names.items()}
        scoped = [scopes for scopes in self._scopes.values() if scopes]
        self._has_scopes = bool(scoped)
        self._shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*scoped, strict=False))))

    def __getitem__(self, layer: Layer) -> ModulePath:
        """A name without scopes, such as that of an output, is a module of its own."""
        if scopes := self._scopes[layer]:
            return scopes[self._shared :][:MAX_DEPTH] or scopes[-1:]
        name = self._names[layer] or layer.op
        return (name,) if self._has_scopes else tuple(_DOT_BEFORE_NAME.split(name, MAX_DEPTH - 1))

    def of_fused(self, main: Layer, layers: Iterable[Layer]) -> ModulePath:
        """Products of one module that run as one step are all named, as in `mlp.gate_proj+up_proj`."""
        products = dict.fromkeys(self[layer] for layer in layers if cost.has_macs(layer))
        parent = self[main][:-1]
        if parent and len(products) > 1 and all(path[:-1] == parent for path in products):
            return (*parent, "+".join(path[-1] for path in products))
        return self[main]


def short_name(name: str, module: ModulePath) -> str:
    return name if len(name) <= MAX_PLAIN_NAME else ".".join(module)


def _own_name(layer: Layer, names: list[str], uses: Counter[str]) -> str:
    """The first of the merged names; for a product, the one that held its weights, if that shows.

    Products that share an input also share the name of the first of them, so the rarest is its own.
    """
    if cost.has_macs(layer) and (weights := layer.optional(1)) and weights.data is not None:
        of_weights = _products(_merged_names(weights.name))
        if products := of_weights if len(of_weights) == 1 else _products(names):
            return min(products, key=uses.__getitem__)
    return names[0]


def _merged_names(name: str) -> list[str]:
    return [part for part in name.split(";") if part] or [""]


def _products(names: list[str]) -> list[str]:
    """Layers that share a constant share its name: after their own in PyTorch, before in TensorFlow."""
    return [*filter(_TORCH_PRODUCT.search, names), *filter(_TENSORFLOW_PRODUCT.search, names[::-1])]


def _scopes(name: str) -> ModulePath:
    scopes = [scope for scope in name.split("/") if scope]
    torch_scopes = list(filter(None, map(_TORCH_SCOPE.fullmatch, scopes)))
    if torch_scopes and _TORCH_SCOPE.fullmatch(scopes[0]):
        return ("model", *(_attribute(scope) for scope in torch_scopes if scope["attribute"]))
    return tuple(part for scope in scopes[:-1] for part in _split_block(scope))


def _attribute(scope: re.Match[str]) -> str:
    """A member of a list is known only by its index, so its class has to name the list."""
    attribute = scope["attribute"]
    for kind in ("Layer", "Block"):
        if attribute.isdigit() and scope["type"].endswith(kind):
            return f"{kind.lower()}s.{attribute}"
    return attribute


def _split_block(scope: str) -> tuple[str, ...]:
    """Keras's own networks have no nested scopes, but names such as `conv2_block1_0_conv`."""
    block = _KERAS_BLOCK.fullmatch(scope)
    return block.groups() if block else (scope,)
