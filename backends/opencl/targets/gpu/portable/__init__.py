"""For any GPU: plain OpenCL C 1.2, with a launch for each step."""
