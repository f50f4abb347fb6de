"""Activation functions, written out in arithmetic."""

from __future__ import annotations

import math

from hlo_viz.ir.node import Node
from hlo_viz.ops.type_rules.checks import needed
from hlo_viz.rewrite import Builder, pattern
from hlo_viz.tensorflow.emit.arithmetic import add, clamp, compare, divide, maximum, multiply, select

_RANGES = {"tf.Relu6": (0, 6), "tfl.relu6": (0, 6), "tfl.relu_0_to_1": (0, 1), "tfl.relu_n1_to_1": (-1, 1)}
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@pattern("tf.Relu", "tfl.relu")
def relu(op: Node, b: Builder) -> Node:
    """relu(x) -> max(x, 0)."""
    return maximum(b, op.operands[0], 0)


@pattern("tf.ReluGrad")
def relu_grad(op: Node, b: Builder) -> Node:
    """ReluGrad(g, x) -> select(x > 0, g, 0)."""
    gradient, x = op.operands
    return select(b, compare(b, x, "GT", 0), gradient, 0)


@pattern(*_RANGES)
def bounded_relu(op: Node, b: Builder) -> Node:
    """relu6(x) -> clamp(0, x, 6), and likewise for the other ranges."""
    return clamp(b, op.operands[0], *_RANGES[op.op])


@pattern("tfl.leaky_relu", "tfl.prelu")
def sloped_relu(op: Node, b: Builder) -> Node:
    """prelu(x, alpha) -> select(x > 0, x, x * alpha). In leaky_relu, alpha is an attribute."""
    x, *slopes = op.operands
    return select(b, compare(b, x, "GT", 0), x, multiply(b, x, slopes[0] if slopes else needed(op, "alpha")))


@pattern("tf.Elu", "tfl.elu")
def elu(op: Node, b: Builder) -> Node:
    """elu(x) -> select(x > 0, x, exp(x) - 1)."""
    (x,) = op.operands
    return b.stablehlo.select(compare(b, x, "GT", 0), x, b.stablehlo.exponential_minus_one(x))


@pattern("tf.Selu")
def selu(op: Node, b: Builder) -> Node:
    """Selu(x) -> scale * select(x > 0, x, alpha * (exp(x) - 1))."""
    (x,) = op.operands
    negative = multiply(b, b.stablehlo.exponential_minus_one(x), _SELU_ALPHA)
    return multiply(b, b.stablehlo.select(compare(b, x, "GT", 0), x, negative), _SELU_SCALE)


@pattern("tf.Softplus")
def softplus(op: Node, b: Builder) -> Node:
    """Softplus(x) -> max(x, 0) + log(1 + exp(-|x|)), which is log(1 + exp(x)) without the overflow."""
    (x,) = op.operands
    tail = b.stablehlo.log_plus_one(b.stablehlo.exponential(b.stablehlo.negate(b.stablehlo.abs(x))))
    return b.stablehlo.add(maximum(b, x, 0), tail)


@pattern("tf.Softsign")
def softsign(op: Node, b: Builder) -> Node:
    """Softsign(x) -> x / (|x| + 1)."""
    (x,) = op.operands
    return b.stablehlo.divide(x, add(b, b.stablehlo.abs(x), 1))


@pattern("tfl.hard_swish")
def hard_swish(op: Node, b: Builder) -> Node:
    """hard_swish(x) -> x * relu6(x + 3) / 6."""
    (x,) = op.operands
    return divide(b, b.stablehlo.multiply(x, clamp(b, add(b, x, 3), 0, 6)), 6)


@pattern("tfl.gelu")
def gelu(op: Node, b: Builder) -> Node:
    """gelu(x) -> x * (1 + erf(x / √2)) / 2. The approximate form has a tanh of a cubic in place of erf."""
    (x,) = op.operands
    if op.attr("approximate", False):
        cubic = b.stablehlo.multiply(x, add(b, multiply(b, multiply(b, x, x), 0.044715), 1))
        step = b.stablehlo.tanh(multiply(b, cubic, math.sqrt(2 / math.pi)))
    else:
        step = b.chlo.erf(multiply(b, x, math.sqrt(0.5)))
    return b.stablehlo.multiply(x, multiply(b, add(b, step, 1), 0.5))
