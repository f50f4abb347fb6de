"""Arithmetic that the device lacks, in terms of what it has."""

from __future__ import annotations

import math

import numpy as np

from hlo_viz.ir.node import Node
from hlo_viz.rewrite import Builder, Decline, pattern
from hlo_viz.tensorflow.preconditions import is_absent, is_quantized, ranked_shape, static_shape, tensor


@pattern("tfl.squared_difference")
def expand_squared_difference(op: Node, b: Builder) -> Node | Decline:
    """squared_difference(x, y) -> (x - y) * (x - y), for devices without the fused op."""
    x, y = op.operands
    if ranked_shape(x, "first operand") != ranked_shape(y, "second operand"):
        return Decline(f"the operands' shapes differ: {x.type} and {y.type}")
    if is_quantized(op):
        return Decline("it is quantized, and the difference would need a scale of its own")
    difference = b.tfl.sub(x, y)
    return b.tfl.mul(difference, difference)


@pattern("tfl.conv_2d")
def ensure_conv_bias(op: Node, b: Builder) -> Node | Decline:
    """conv_2d(x, filter, none) -> conv_2d(x, filter, zeros), since the device's convolution always adds a bias."""
    x, kernel, bias = op.operands
    if not is_absent(bias):
        return Decline("it already has a bias")
    if tensor(op).kind != "float":
        return Decline(f"the result is {op.type}, and only a float convolution gets a bias of zeros")
    channels = ranked_shape(op, "result")[-1] or ranked_shape(kernel, "filter")[0]
    if channels is None:
        return Decline(f"the result is {op.type}, and the bias needs a static number of channels")
    return b.clone(op, [x, kernel, np.zeros(channels, tensor(op).numpy_dtype)], type=op.type)


@pattern("tfl.fully_connected")
def fully_connected_to_conv(op: Node, b: Builder) -> Node | Decline:
    """fully_connected(x, weights, bias) -> a 1×1 conv_2d over an image that is one pixel high, between reshapes.

    Each pixel is one row of x. A row is as long as the weights are deep, whatever the last axis of x is.
    """
    x, weights, bias = op.operands
    if op.attr("weights_format", "DEFAULT") != "DEFAULT":
        return Decline(f"its weights are shuffled ({op.attr('weights_format')})")
    if is_quantized(op):
        return Decline("it is quantized, and a convolution would round differently")
    count, result_shape = math.prod(static_shape(x)), static_shape(op, "result")
    units, depth = static_shape(weights, "matrix of weights")
    image = b.tfl.reshape(x, [1, 1, count // depth, depth])
    kernel = b.tfl.reshape(weights, [units, 1, 1, depth])
    convolved = b.tfl.conv_2d(image, kernel, bias, fused_activation_function=op.attr("fused_activation_function"))
    return b.tfl.reshape(convolved, result_shape)
