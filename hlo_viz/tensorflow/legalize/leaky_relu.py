"""LeakyRelu and its gradient, in the form that takes any shape and in the older one that does not."""

from __future__ import annotations

from hlo_viz.ir.node import Node
from hlo_viz.rewrite import Builder, pattern
from hlo_viz.tensorflow.preconditions import static_shape, tensor

_DEFAULT_ALPHA = 0.2


@pattern("tf.LeakyRelu")
def leaky_relu(op: Node, b: Builder) -> Node:
    """LeakyRelu(x) -> select(x > 0, x, x * alpha).

    constant_like takes its shape from x when the program runs, so this works for dynamic and unranked shapes too.
    """
    (x,) = op.operands
    alpha = b.chlo.constant_like(x, value=op.attr("alpha", _DEFAULT_ALPHA))
    zero = b.chlo.constant_like(x, value=0)
    leaked = b.stablehlo.multiply(x, alpha)
    positive = b.stablehlo.compare(x, zero, comparison_direction="GT")
    return b.stablehlo.select(positive, x, leaked)


@pattern("tf.LeakyReluGrad")
def leaky_relu_grad(op: Node, b: Builder) -> Node:
    """LeakyReluGrad(g, x) -> select(x > 0, g, g * alpha), for any shape. At 0 and at NaN the slope is alpha."""
    gradient, x = op.operands
    alpha = b.chlo.constant_like(x, value=op.attr("alpha", _DEFAULT_ALPHA))
    zero = b.chlo.constant_like(x, value=0)
    leaked = b.stablehlo.multiply(gradient, alpha)
    positive = b.stablehlo.compare(x, zero, comparison_direction="GT")
    return b.stablehlo.select(positive, gradient, leaked)


@pattern("tf.LeakyRelu", "tf.LeakyReluGrad")
def leaky_relu_by_broadcast(op: Node, b: Builder) -> Node:
    """LeakyRelu(x) -> select(x > 0, x, x * broadcast(alpha)), and its gradient likewise.

    A broadcast spells its shape out, so this form works only when the shape is static.
    """
    passed, x = op.operands[0], op.operands[-1]
    shape = static_shape(x)
    alpha = b.constant(op.attr("alpha", _DEFAULT_ALPHA), tensor(x).dtype)
    alphas = b.stablehlo.broadcast_in_dim(alpha, shape=shape)
    zeros = b.constant_like(x, 0)
    leaked = b.stablehlo.multiply(passed, alphas)
    positive = b.stablehlo.compare(x, zeros, comparison_direction="GT")
    return b.stablehlo.select(positive, passed, leaked)


FORMS = {"constant-like": (leaky_relu, leaky_relu_grad), "broadcast": (leaky_relu_by_broadcast,)}
