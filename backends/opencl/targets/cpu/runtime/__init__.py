"""Runs all steps of an image in one launch, on the CPU's cores."""
