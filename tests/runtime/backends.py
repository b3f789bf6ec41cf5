"""Backends that are CpuRef with some layers refused or some step broken, and a way to register them."""

from armnn_cli.backends.reference import ReferenceBackend
from armnn_cli.errors import DeviceError
from tests.runtime.manual import example

exec(example("backends.md", "class Negate"))


class Picky(ReferenceBackend):
    id = "Picky"

    def refusal(self, layer):
        return "it dislikes waves" if layer.op in ("SIN", "COS") else super().refusal(layer)


class Missing(ReferenceBackend):
    id = "Missing"

    def __init__(self, options):
        raise DeviceError("it is not plugged in")


class Broken(ReferenceBackend):
    id = "Broken"

    def compile(self, graph):
        raise DeviceError("its compiler crashed")
