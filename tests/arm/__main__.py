"""`python -m tests.arm SCRIPTS`: each emulated core gives LiteRT's results, with its own instructions.

SCRIPTS has an arm64 `python` and `objdump`.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tests.arm.models import MODELS
from tests.oracle import Oracle, assert_same

EVERYWHERE = {"sqrdmulh", "sqxtn", "tbl"}
SPECIAL = {"sdot", "smmla"}
CORES = {
    "cortex-a53": (list(MODELS), {"sadalp", "smlal", "fmla"}),
    "cortex-a76": (list(MODELS), {"sdot", "smlal", "fmla"}),
    "neoverse-v1": (["uint8"], {"sdot", "smmla"}),
}
"""By qemu's name: the models to run, and the instructions to find in their programs."""
LIBRARY_START = re.compile(rb"\x7fELF\x02\x01\x01.{9}\x03", re.DOTALL)


def instructions(scripts, cache):
    """How often each occurs in the compiled programs that a cache holds."""
    counts = Counter()
    for path in [path for path in cache.rglob("*") if path.is_file()]:
        data = path.read_bytes()
        for start in LIBRARY_START.finditer(data):
            library = cache / "library.so"
            library.write_bytes(data[start.start() :])
            listing = subprocess.check_output([scripts / "objdump", "-d", library], text=True)
            counts.update(re.findall(r"(?m)^ +\w+:\t\w{8} \t(\w+)", listing))
    return counts


def check(scripts, folder, expected, core):
    names, wanted = CORES[core]
    results = folder / core
    results.mkdir()
    settings = {"QEMU_CPU": core, "XDG_CACHE_HOME": str(results / "cache"), "PYTHONPATH": ""}
    guest = [scripts / "python", "-P", Path(__file__).with_name("guest.py"), results]
    subprocess.run(
        [*guest, *(folder / f"{name}.tflite" for name in names)], env=os.environ | settings, check=True
    )
    for name in names:
        outputs = list(np.load(results / f"{name}.npz").values())
        assert_same(outputs, expected[name], names=[f"{n} of {name} on {core}" for n in range(len(outputs))])
    counts = instructions(scripts, results / "cache")
    found = {name: counts[name] for name in sorted(wanted | EVERYWHERE | SPECIAL) if counts[name]}
    assert set(found) == wanted | EVERYWHERE, f"{core} has {found}"
    print(f"{core}: {', '.join(names)} match LiteRT, with {found}", flush=True)


def main(scripts):
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as pool:
        folder, expected = Path(name), {}
        for name, build in MODELS.items():
            oracle = Oracle(model := build())
            inputs = oracle.random_inputs(np.random.default_rng(0))
            (folder / f"{name}.tflite").write_bytes(model)
            np.savez(folder / name, *inputs)
            expected[name] = oracle.run(*inputs)
        list(pool.map(partial(check, scripts, folder, expected), CORES))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
