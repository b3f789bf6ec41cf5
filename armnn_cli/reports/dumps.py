"""Every layer's values as .npy files, with the scales of quantized ones beside them."""

import re
from collections.abc import Iterator
from pathlib import Path

from armnn_cli.network import Quantization
from armnn_cli.profiling.accounting import module_paths
from armnn_cli.profiling.modules import short_name
from armnn_cli.profiling.replay import Replay
from armnn_cli.reports.saved import json_text
from armnn_cli.tensor_io.encoding import npy_bytes

NAME_LENGTH = 60


def layer_files(run: Replay, folder: Path) -> Iterator[tuple[Path, bytes | str]]:
    """Named `<inference>-<position>-op<operator>-<name>`, so that they sort in the order of the run."""
    modules = module_paths(run.plan)
    for position, output in enumerate(run.layer_outputs):
        layer, tensor = output.layer, output.tensor
        operator = "".join(f"-op{number}" for number in layer.operators[:1])
        name = short_name(layer.name if layer.composite else tensor.name, (*modules[layer], layer.op))
        name = re.sub(r"\W+", "_", name, flags=re.ASCII)[-NAME_LENGTH:]
        stem = f"{run.number:04}-{position:04}{operator}-{name}"
        yield folder / f"{stem}.npy", npy_bytes(output.values)
        if tensor.quantization:
            yield (
                folder / f"{stem}.json",
                json_text({"name": tensor.name, **_scales(tensor.quantization)}) + "\n",
            )


def _scales(quantization: Quantization) -> dict[str, object]:
    scales, zero_points = quantization.scales.ravel().tolist(), quantization.zero_points.ravel().tolist()
    if quantization.per_tensor:
        return {"scale": scales[0], "zero_point": zero_points[0]}
    return {"scale": scales, "zero_point": zero_points, "axis": quantization.axis}
