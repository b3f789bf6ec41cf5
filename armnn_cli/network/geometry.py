"""How a window slides along one axis, for convolutions and pools on every backend."""

from dataclasses import dataclass, replace

from armnn_cli.network.graph import Layer
from armnn_cli.network.tensor import Shape


@dataclass(frozen=True)
class Slide:
    """Tap `t` of output `o` reads input `o * stride + t * dilation - before`, or else padding."""

    input: int
    output: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def span(self) -> int:
        """How many inputs one window stretches over."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        return max((self.output - 1) * self.stride + self.span - self.before - self.input, 0)

    @property
    def padded(self) -> bool:
        return self.before > 0 or self.after > 0


def slide(size: int, taps: int, stride: int, dilation: int, padding: str | tuple[int, int]) -> Slide:
    """`padding` is `"SAME"`, `"VALID"`, or the amounts before and after."""
    span = (taps - 1) * dilation + 1
    if padding == "SAME":
        output = -(-size // stride)
        before = max((output - 1) * stride + span - size, 0) // 2
    else:
        before, after = (0, 0) if isinstance(padding, str) else padding
        output = max((size + before + after - span) // stride + 1, 0)
    return Slide(size, output, taps, stride, dilation, before)


def slides_2d(layer: Layer, height: int, width: int) -> tuple[Slide, Slide]:
    """The vertical and horizontal slides of a 2-D convolution or pool over an input of that size.

    The optimizer may have replaced the `padding` option by `((top, bottom), (left, right))`.
    """
    options = layer.options
    is_pool = "filter_height" in options
    taps = (options["filter_height"], options["filter_width"]) if is_pool else layer.inputs[1].shape[1:3]
    padding = options["padding"]
    vertical, horizontal = (padding, padding) if isinstance(padding, str) else padding
    return (
        slide(height, taps[0], options["stride_h"], options.get("dilation_h_factor", 1), vertical),
        slide(width, taps[1], options["stride_w"], options.get("dilation_w_factor", 1), horizontal),
    )


def slides_3d(layer: Layer, sizes: Shape) -> tuple[Slide, ...]:
    """The slides of a 3-D convolution or pool over an input of that depth, height and width."""
    options = layer.options
    if "ksize" in options:
        taps, strides, dilations = options["ksize"][1:4], options["strides"][1:4], [1, 1, 1]
    else:
        taps = layer.inputs[1].shape[:3]
        strides = [options[f"stride_{axis}"] for axis in "dhw"]
        dilations = [options[f"dilation_{axis}_factor"] for axis in "dhw"]
    return tuple(map(slide, sizes, taps, strides, dilations, [options["padding"]] * 3))


def transposed_slides(layer: Layer, input_sizes: Shape, output_sizes: Shape) -> tuple[Slide, ...]:
    """The slides of the convolution that a 2-D or 3-D transposed one reverses, from its spatial sizes.

    So a slide's `input` is the layer's output: tap `t` of the layer's input `i` adds to its output
    `i * stride + t * dilation - before`. Some taps may fall outside it, and some outputs get none.
    """
    forward = slides_3d(layer, output_sizes) if len(output_sizes) == 3 else slides_2d(layer, *output_sizes)
    return tuple(replace(axis, output=size) for axis, size in zip(forward, input_sizes, strict=True))
