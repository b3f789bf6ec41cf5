"""SVDF and the RNN and LSTM family. Each takes its state as inputs and returns the new state as outputs."""

from armnn_cli.backends.reference.recurrent import sequences, svdf

__all__ = ["sequences", "svdf"]
