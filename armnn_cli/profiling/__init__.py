"""Measures a session, and finds the layer at which two sessions part."""

from armnn_cli.profiling.measuring import benchmark_session, profile_session
from armnn_cli.profiling.records import Benchmark, Profile

__all__ = ["Benchmark", "Profile", "benchmark_session", "profile_session"]
