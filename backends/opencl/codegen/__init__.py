"""The parts of writing OpenCL C that all targets share."""
