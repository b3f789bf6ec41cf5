"""The CPU target: stages as vector code, and a whole program in one launch."""
