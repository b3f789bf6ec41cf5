"""The GPU target: portable OpenCL C 1.2, and tensor cores in one launch on NVIDIA."""
