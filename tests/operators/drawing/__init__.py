"""Draws random models: chains of operators with random shapes, types and options."""

from tests.operators.drawing import arithmetic, layout, lookups, networks  # noqa: F401
from tests.operators.drawing.chains import Chain, build_model, draw_chain
from tests.operators.drawing.recipes import RECIPES, Draw

__all__ = ["RECIPES", "Chain", "Draw", "build_model", "draw_chain"]
