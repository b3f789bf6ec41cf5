"""What the OpenCL backend computes, apart from how any device does it: expressions and stages."""
