"""Writes what was measured or found, for a terminal, a browser or another program."""
