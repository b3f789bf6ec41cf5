"""Compares two forms of one network, such as an int8 model and its float original, layer by layer."""
