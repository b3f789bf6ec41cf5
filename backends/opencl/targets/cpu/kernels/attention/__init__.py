"""Attention, a block of keys at a time, with a running maximum for each row."""
