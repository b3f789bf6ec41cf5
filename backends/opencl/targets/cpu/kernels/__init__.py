"""Each kind of stage as vector code for a CPU."""
