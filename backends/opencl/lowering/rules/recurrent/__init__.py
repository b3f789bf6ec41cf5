"""SVDF and the RNN and LSTM family, unrolled over time."""

from armnn_cli.backends.opencl.lowering.rules.recurrent import sequences, svdf

__all__ = ["sequences", "svdf"]
