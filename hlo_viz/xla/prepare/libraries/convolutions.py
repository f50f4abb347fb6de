"""What cuDNN's convolutions compute.

The attributes of a call for a gradient are those of the forward convolution that it is the gradient of.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hlo_viz.ops import attributes, libraries
from hlo_viz.ops.attributes import WindowDimension
from hlo_viz.xla.prepare.libraries.activations import activated
from hlo_viz.xla.prepare.libraries.stand_in import Array, StandIn, accumulator, braces, require

_KEPT = ("window", "dim_labels", "feature_group_count", "batch_group_count", "operand_precision")


def forward(e: StandIn) -> list[Array]:
    """`activation(scale × convolution + factor × side input + bias)`."""
    epilogue = libraries.epilogue(e.call)
    require(len(e.operands) - 2 - epilogue.has_bias in (0, 1))
    features = _dimensions(e)[2][-1]
    total = _convolve(e, e.operands[0], e.operands[1], {})
    if epilogue.has_bias:
        bias = e.broadcast(e.converted(e.operands[2], total.dtype), total.shape, [features])
        total = e.elementwise("add", total, bias)
    if epilogue.addend:
        total = e.elementwise("add", total, e.scaled(e.converted(e.operands[-1], total.dtype), epilogue.addend))
    return [activated(e, total, epilogue.activation, libraries.settings(e.call).get("leakyrelu_alpha", 0))]


def input_gradient(e: StandIn) -> list[Array]:
    """The output's gradient, spread out by the stride, and convolved with the kernel turned around."""
    require(len(e.operands) == 2)
    gradient, kernel = e.operands
    (_, *spatial, _), (inputs, *kernel_spatial, outputs), (_, *output_spatial, _) = _dimensions(e)
    window = []
    for each, axis, output_axis in zip(_window(e), spatial, output_spatial):
        low = (each.size - 1) * each.dilation - each.low
        high = e.result.shape[axis] + each.low - 1 - (gradient.shape[output_axis] - 1) * each.stride
        window.append(each._replace(stride=1, low=low, high=high, base_dilation=each.stride, is_reversed=0))
    turned = [axis for axis, each in zip(kernel_spatial, _window(e)) if not each.is_reversed]
    kernel = _reversed(e, _regrouped(e, kernel, inputs, outputs), turned)
    lhs, rhs, out = _labels(e)
    labels = f"{out}_{rhs.translate(str.maketrans('io', 'oi'))}->{lhs}"
    return [_convolve(e, gradient, kernel, {"window": _written(window), "dim_labels": labels})]


def kernel_gradient(e: StandIn) -> list[Array]:
    """The input convolved with the output's gradient, with the batch as the dimension that is summed over."""
    require(len(e.operands) == 2)
    input_, gradient = e.operands
    (_, *spatial, _), (_, *kernel_spatial, _), (_, *output_spatial, _) = _dimensions(e)
    window = []
    for each, axis, output_axis in zip(_window(e), spatial, output_spatial):
        size = gradient.shape[output_axis]
        high = (size - 1) * each.stride + (each.size - 1) * each.dilation + 1 - input_.shape[axis] - each.low
        window.append(WindowDimension(size, each.dilation, each.low, high, 1, each.stride, 0))
    lhs, rhs, out = (part.translate(str.maketrans(*swap)) for part, swap in zip(_labels(e), _KERNEL_GRADIENT_ROLES))
    attrs = {"window": _written(window), "dim_labels": f"{lhs}_{out}->{rhs}"}
    attrs |= {"feature_group_count": "1", "batch_group_count": str(_groups(e))}
    turned = [axis for axis, each in zip(kernel_spatial, _window(e)) if each.is_reversed]
    return [_reversed(e, _convolve(e, input_, gradient, attrs), turned)]


_KERNEL_GRADIENT_ROLES = (("bf", "fb"), ("io", "bf"), ("bf", "io"))


def _convolve(e: StandIn, lhs: Array, rhs: Array, attrs: Mapping[str, str]) -> Array:
    # cuDNN sums integers exactly, in 32 bits. How it rounds a result back into a byte is not modelled.
    is_exact = {lhs.dtype, rhs.dtype} <= {"s8", "s32"} and e.result.dtype in ("s32", "f32")
    require(is_exact or all(each.kind == "float" for each in (*e.operand_types, e.result_types[0])))
    dtype = accumulator(e.result.dtype)
    kept = {key: text for key, text in e.call.attrs.items() if key in _KEPT}
    total = e.op("convolution", [lhs, rhs], "s32" if is_exact else dtype, e.result.shape, {**kept, **attrs})
    return e.scaled(e.converted(total, dtype), libraries.epilogue(e.call).scale)


def _regrouped(e: StandIn, kernel: Array, inputs: int, outputs: int) -> Array:
    """Moves a grouped kernel's groups from its output features to its input features."""
    groups = _groups(e)
    if groups == 1:
        return kernel
    shape = list(kernel.shape)
    shape[outputs] //= groups
    split = e.op("reshape", [kernel], kernel.dtype, [*shape[:outputs], groups, *shape[outputs:]])
    order = [axis for axis in range(len(split.shape)) if axis != outputs]
    order.insert(inputs, outputs)
    moved = e.op("transpose", [split], kernel.dtype, [split.shape[i] for i in order], {"dimensions": braces(order)})
    shape[inputs] *= groups
    return e.op("reshape", [moved], kernel.dtype, shape)


def _reversed(e: StandIn, value: Array, axes: Sequence[int]) -> Array:
    return e.op("reverse", [value], value.dtype, value.shape, {"dimensions": braces(axes)}) if axes else value


def _groups(e: StandIn) -> int:
    return (attributes.integers(e.call, "feature_group_count") or [1])[0]


def _dimensions(e: StandIn) -> list[list[int]]:
    dimensions = attributes.convolution_dimensions(e.call)
    require(all(len(each.shape) == len(dimensions[0]) for each in (*e.operands[:2], e.result)))
    return dimensions


def _labels(e: StandIn) -> list[str]:
    return e.call.attrs["dim_labels"].replace("->", "_").split("_")


def _window(e: StandIn) -> list[WindowDimension]:
    window = attributes.window(e.call, len(e.result.shape) - 2)
    require(all(each.base_dilation == 1 for each in window) and e.call.attrs.get("batch_group_count", "1") == "1")
    return window


def _written(window: Sequence[WindowDimension]) -> str:
    rows = [(w.size, w.stride, f"{w.low}_{w.high}", w.base_dilation, w.dilation) for w in window]
    columns = zip(("size", "stride", "pad", "lhs_dilate", "rhs_dilate"), zip(*rows))
    return "{" + " ".join(f"{key}={'x'.join(map(str, column))}" for key, column in columns) + "}"
