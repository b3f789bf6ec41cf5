"""Checks on emulated Arm cores, which `.ci/arm` sets up."""
