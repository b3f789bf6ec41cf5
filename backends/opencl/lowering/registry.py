"""The table of lowering rules, by operator."""

from collections.abc import Callable

from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.network import Layer

Rule = Callable[[Layer, Builder], None]
"""Adds the stages that compute a layer's outputs, or raises `UnsupportedError` with the reason."""

RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register
