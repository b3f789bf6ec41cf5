"""Attention on tensor cores, with scores that never leave a work-group."""
