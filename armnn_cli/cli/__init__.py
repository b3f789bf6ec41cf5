"""The `armnn-run` command. Until it has work to do, it imports neither NumPy nor OpenCL."""

from armnn_cli.cli.command import main

__all__ = ["main"]
