"""Cutting axes down gives the program that JAX would have written for the smaller arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.shrink import axes
from hlo_viz.shrink.control_flow import inlined
from hlo_viz.shrink.specimen import Specimen
from hlo_viz.xla import execute

SCALES = np.float32([1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("syntax", ["mlir", "hlo"])
def test_axes_of_one_size_shrink_apart_unless_an_op_ties_them(syntax):
    def function(x, w):
        return jnp.pad((x @ w).T * SCALES, ((1, 1), (0, 0)))[1:].reshape(7, 6, 1).sum(2)

    x, w = np.random.default_rng(0).normal(size=(2, 6, 6)).astype(np.float32)
    module = hv.load(jax.jit(function).lower(x, w).as_text("stablehlo" if syntax == "mlir" else "hlo")).initial
    specimen = inlined(Specimen.of(module._program, [x, w]))
    first = module._program.main.params[0]
    wanted = {(first, 0): range(2, 5), (first, 1): range(1, 3)}
    ranges = {
        group: wanted[place]
        for group in axes.groups(specimen.program)
        for axis in group
        if (place := (axis.ref.name, axis.dimension)) in wanted
    }
    smaller = axes.narrowed(specimen, ranges)
    expected = np.pad((x[2:5, 1:3] @ w[1:3]).T * SCALES[2:5], ((0, 1), (0, 0)))
    np.testing.assert_allclose(execute.run(smaller.program, smaller.arguments)[0], expected, rtol=1e-5)
