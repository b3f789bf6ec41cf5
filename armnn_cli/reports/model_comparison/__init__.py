"""A comparison of two models as text, as JSON and as a page."""
