"""For NVIDIA cards since Ampere: tensor cores, and all steps in one launch."""
