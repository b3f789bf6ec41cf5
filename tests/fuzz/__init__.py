"""Mutates models and input files, and checks that each ends in a result or a one-line error."""
