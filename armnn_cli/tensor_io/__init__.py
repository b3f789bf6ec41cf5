"""Reading a model's inputs from files and streams, and writing its outputs."""
