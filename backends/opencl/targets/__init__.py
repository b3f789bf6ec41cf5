"""The kinds of device. A target plans steps for a program's stages, and runs them."""
