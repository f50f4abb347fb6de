"""The activation functions that cuBLAS and cuDNN can apply to a result before they store it."""

from __future__ import annotations

import math

from hlo_viz.xla.prepare.libraries.stand_in import Array, StandIn, Unsupported


def activated(e: StandIn, x: Array, name: str, slope: float = 0) -> Array:
    """Applies the function that `ops.libraries` calls `name`. `slope` is that of a leaky ReLU below zero."""
    match name:
        case "":
            return x
        case "ReLU":
            return e.elementwise("maximum", x, 0)
        case "ReLU6":
            return e.elementwise("minimum", e.elementwise("maximum", x, 0), 6)
        case "leaky ReLU":
            return _where_positive(e, x, e.scaled(x, slope))
        case "ELU":
            return _where_positive(e, x, e.elementwise("exponential-minus-one", x))
        case "SiLU":
            return e.elementwise("multiply", x, e.elementwise("logistic", x))
        case "GELU":  # cuBLAS has the approximation with tanh.
            cube = e.elementwise("multiply", x, e.elementwise("multiply", x, x))
            inner = e.scaled(e.elementwise("add", x, e.scaled(cube, 0.044715)), math.sqrt(2 / math.pi))
            return e.elementwise("multiply", x, e.scaled(e.elementwise("add", e.elementwise("tanh", inner), 1), 0.5))
    raise Unsupported


def _where_positive(e: StandIn, x: Array, otherwise: Array) -> Array:
    is_positive = e.op("compare", [x, e.filled(0, x)], "pred", x.shape, {"direction": "GT"})
    return e.op("select", [is_positive, x, otherwise], x.dtype, x.shape)
