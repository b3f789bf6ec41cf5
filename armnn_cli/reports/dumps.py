"""Every layer's values as .npy files."""

import re
from collections.abc import Iterator
from pathlib import Path

from armnn_cli.profiling.replay import Replay
from armnn_cli.tensor_io.encoding import npy_bytes

NAME_LENGTH = 60


def layer_files(run: Replay, folder: Path) -> Iterator[tuple[Path, bytes]]:
    """Named `<inference>-<position>-op<operator>-<name>.npy`, so that they sort in the order of the run."""
    for position, output in enumerate(run.layer_outputs):
        operator = "".join(f"-op{number}" for number in output.layer.operators[:1])
        name = re.sub(r"\W+", "_", output.tensor.name, flags=re.ASCII)[-NAME_LENGTH:]
        yield folder / f"{run.number:04}-{position:04}{operator}-{name}.npy", npy_bytes(output.values)
