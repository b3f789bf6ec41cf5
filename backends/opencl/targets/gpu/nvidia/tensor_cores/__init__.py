"""Contractions on NVIDIA's tensor cores, with the window that follows one in the same step."""
