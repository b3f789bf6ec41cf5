"""From a .tflite file to a checked network."""

from armnn_cli.parsers.model import parse

__all__ = ["parse"]
