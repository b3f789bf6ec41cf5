"""Makes the sample model, its labels and its picture, and checks the model against the original.

pip install -e ".[test]" timm scikit-image
python -m models.make_sample
"""

from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo
from timm.layers import BatchNormAct2d
from torch import nn

import armnn_cli
from tests.metadata_builder import build_with_metadata, picture, scores
from tests.model_builder import ModelBuilder, TensorSpec, constant, tensor

ORIGINAL = "mobilenetv3_small_100.lamb_in1k"
FOLDER = Path(__file__).parent
SIDE = 224
LARGEST_FLOAT16_MATRIX = 500_000
"""The two last matrices are larger, and are stored as int8 to keep the file under 4 MiB."""
TOLERANCE = 0.01


class Converter:
    """Writes timm's MobileNetV3 as TFLite operators, channels last."""

    def __init__(self, original: nn.Module) -> None:
        self.model = ModelBuilder()
        self._names = {module: name for name, module in original.named_modules()}
        x = self.model.input((1, SIDE, SIDE, 3), name="image")
        x = self._convolution(x, original.conv_stem, original.bn1)
        for stage in original.blocks:
            for block in stage:
                x = self._block(x, block)
        x = self._mean(x, "global_pool")
        x = self._convolution(x, original.conv_head, activation=original.act2)
        x = self._classifier(x, original.classifier)
        self.model.output(self.model.op("SOFTMAX", [x], tensor(x.shape, name="probability"), beta=1.0))

    def _block(self, source: TensorSpec, block: nn.Module) -> TensorSpec:
        """Each kind of block lists its parts in the order in which they run."""
        parts = [part for part in block.children() if not isinstance(part, nn.Identity)]
        x = source
        for position, part in enumerate(parts):
            if isinstance(part, nn.Conv2d):
                x = self._convolution(x, part, parts[position + 1])
            elif hasattr(part, "conv_reduce"):
                x = self._squeeze_excite(x, part)
        if getattr(block, "has_skip", False):
            x = self._op("ADD", [x, source], f"{self._names[block]}.add")
        return x

    def _squeeze_excite(self, x: TensorSpec, module: nn.Module) -> TensorSpec:
        name = self._names[module]
        gate = self._convolution(self._mean(x, f"{name}.pool"), module.conv_reduce, activation=module.act1)
        # The hard sigmoid is relu6(x + 3) / 6.
        gate = self._convolution(gate, module.conv_expand)
        gate = self._op("ADD", [gate, 3.0], f"{name}.shift", fused_activation_function="RELU6")
        gate = self._op("MUL", [gate, 1 / 6], f"{name}.gate")
        return self._op("MUL", [x, gate], name)

    def _convolution(
        self,
        x: TensorSpec,
        module: nn.Conv2d,
        norm: BatchNormAct2d | None = None,
        activation: nn.Module | None = None,
    ) -> TensorSpec:
        name, stride = self._names[module], module.stride[0]
        activation = activation if norm is None else norm.act
        weights, bias = _fold(module, norm)
        is_depthwise = module.groups > 1
        weights = weights.transpose((1, 2, 3, 0) if is_depthwise else (0, 2, 3, 1))
        shape = (1, x.shape[1] // stride, x.shape[2] // stride, module.out_channels)
        if stride > 1:  # PyTorch pads both sides alike, where SAME would put more at the end.
            x = self._pad(x, module.padding[0], f"{name}.pad")
        x = self.model.op(
            "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D",
            [x, self._weights(weights, name), constant(bias, name=f"{name}.bias")],
            tensor(shape, name=name),
            padding="VALID" if stride > 1 else "SAME",
            stride_h=stride,
            stride_w=stride,
            fused_activation_function="RELU" if isinstance(activation, nn.ReLU) else "NONE",
            **({"depth_multiplier": 1} if is_depthwise else {}),
        )
        return self._op("HARD_SWISH", [x], f"{name}.act") if isinstance(activation, nn.Hardswish) else x

    def _classifier(self, x: TensorSpec, module: nn.Linear) -> TensorSpec:
        name = self._names[module]
        inputs = [x, self._weights(module.weight.numpy(), name), module.bias.numpy()]
        return self.model.op("FULLY_CONNECTED", inputs, tensor((1, module.out_features), name=name))

    def _weights(self, values: np.ndarray, layer_name: str) -> TensorSpec:
        name = f"{layer_name}.weights"
        if values.size <= LARGEST_FLOAT16_MATRIX:
            stored = constant(values, "float16", name=f"{name}.float16")
        else:
            scales = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True) / 127
            stored = constant(np.round(values / scales), "int8", scale=scales, name=f"{name}.int8")
        return self.model.op("DEQUANTIZE", [stored], tensor(values.shape, name=name), version=5)

    def _pad(self, x: TensorSpec, amount: int, name: str) -> TensorSpec:
        paddings = np.array([[0, 0], [amount, amount], [amount, amount], [0, 0]], np.int32)
        return self.model.op("PAD", [x, paddings], tensor(x.shape + paddings.sum(axis=1), name=name))

    def _mean(self, x: TensorSpec, name: str) -> TensorSpec:
        return self.model.op("MEAN", [x, [1, 2]], tensor((1, 1, 1, x.shape[3]), name=name), keep_dims=True)

    def _op(self, op: str, inputs: list, name: str, **options: str) -> TensorSpec:
        return self.model.op(op, inputs, tensor(inputs[0].shape, name=name), **options)


def _fold(module: nn.Conv2d, norm: BatchNormAct2d | None) -> tuple[np.ndarray, np.ndarray]:
    """A convolution's weights and bias, with the batch normalization that follows it."""
    if norm is None:
        return module.weight.numpy(), module.bias.numpy()
    weights, bias = nn.utils.fuse_conv_bn_weights(
        module.weight, module.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    return weights.detach().numpy(), bias.detach().numpy()


def check(original: nn.Module, model: bytes, image: np.ndarray, labels: list[str]) -> None:
    expected = original(torch.from_numpy(image).permute(0, 3, 1, 2)).softmax(1).numpy()[0]
    got = armnn_cli.load(model, compute=["CpuRef"]).run(image)[0][0]
    best = np.argsort(-expected)[:3]
    for index in best:
        print(f"{labels[index]}: {got[index]:.4f} (original {expected[index]:.4f})")
    difference = np.abs(got - expected).max()
    print(f"largest difference in a probability: {difference:.4f}")
    if difference > TOLERANCE or not np.array_equal(np.argsort(-got)[:3], best):
        raise SystemExit("the sample does not agree with the original")


def main() -> None:
    original = timm.create_model(ORIGINAL, pretrained=True).eval().requires_grad_(False)
    mean, std = (255 * np.array(original.pretrained_cfg[key], np.float32) for key in ("mean", "std"))
    classes = ImageNetInfo()
    labels = [classes.index_to_description(index).split(",")[0] for index in range(classes.num_classes())]
    model = build_with_metadata(
        Converter(original).model,
        [picture(mean, std)],
        [scores(labels)],
        name="MobileNetV3-Small",
        description=f"ImageNet-1k classifier, converted from timm/{ORIGINAL}",
        author="Ross Wightman",
        license="Apache-2.0",
    )
    Image.fromarray(skimage.data.coffee()).save(FOLDER / "picture.jpg", quality=90)
    pixels = Image.open(FOLDER / "picture.jpg").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    check(original, model, (np.asarray(pixels, np.float32)[None] - mean) / std, labels)
    (FOLDER / "mobilenet_v3_small.tflite").write_bytes(model)
    (FOLDER / "labels.txt").write_text("".join(f"{label}\n" for label in labels), "utf-8")


if __name__ == "__main__":
    main()
