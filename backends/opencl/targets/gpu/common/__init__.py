"""What all GPUs share: maps, reductions, and the host's side of a run."""
