"""Under emulation, `guest.py FOLDER MODEL...` runs each model on CpuAcc, and saves its outputs in FOLDER."""

import sys
from pathlib import Path

import numpy as np

import armnn_cli
from armnn_cli.backends.opencl.driver import self_test

self_test.TIMEOUT_S *= 10  # The compiler is emulated too.

if __name__ == "__main__":
    folder, *models = map(Path, sys.argv[1:])
    for model in models:
        inputs = np.load(model.with_suffix(".npz")).values()
        np.savez(folder / model.stem, *armnn_cli.load(model, compute=["CpuAcc"], threads=2).run(*inputs))
