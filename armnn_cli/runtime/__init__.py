"""Loads models and runs them."""

from armnn_cli.runtime.loading import describe, load
from armnn_cli.runtime.plan import Assignment, Plan
from armnn_cli.runtime.session import Session
from armnn_cli.runtime.tracing import Span, Trace, TracedEvent

__all__ = ["Assignment", "Plan", "Session", "Span", "Trace", "TracedEvent", "describe", "load"]
