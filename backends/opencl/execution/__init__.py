"""What a compiled program needs on any target: its weights, state, working memories and cache."""
