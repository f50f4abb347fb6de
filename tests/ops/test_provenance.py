"""Each result element of a data-movement op is a copy of the operand element that `origins` names."""

import numpy as np
import pytest

from hlo_viz.formats import hlo, mlir
from hlo_viz.ops.indexing.provenance import origins
from hlo_viz.xla.run import run

A, B = np.arange(24, dtype=np.int32).reshape(2, 3, 4), 100 + np.arange(8, dtype=np.int32).reshape(2, 1, 4)
OPERANDS = {"a": A, "b": B, "one": np.array(1), "rows": np.array([1, 0, 7])}


def module(op):
    return hlo.read(f"""HloModule m
        ENTRY main {{
          a = s32[2,3,4]{{0,2,1}} parameter(0)
          b = s32[2,1,4] parameter(1)
          p = s32[] parameter(2)
          one = s32[] constant(1)
          rows = s32[3] constant({{1, 0, 7}})
          r = {op}
          ROOT result = {op.split()[0].partition("{")[0]} copy(r)
        }}""")


@pytest.mark.parametrize(
    "op",
    [
        "s32[1,2,2] slice(a), slice={[1:2], [0:3:2], [1:3]}",
        "s32[4,2,3] transpose(a), dimensions={2,0,1}",
        "s32[2,5,4] concatenate(b, a, b), dimensions={1}",
        "s32[3,8] reshape(a)",
        "s32[2,3,4] reverse(a), dimensions={0,2}",
        "s32[2,5,1,4] broadcast(b), dimensions={0,2,3}",
        "s32[3,4,3] pad(a, one), padding=1_0x-1_0_1x0_-1",
        "s32[6,4]{0,1} bitcast(a)",
        "s32[1,2,4] dynamic-slice(a, one, one, one), dynamic_slice_sizes={1,2,4}",
        "s32[2,3,4] dynamic-update-slice(a, b, one, one, one)",
        "s32[2,3,4] gather(a, rows), offset_dims={0,2}, collapsed_slice_dims={1}, start_index_map={1}, "
        "index_vector_dim=1, slice_sizes={2,1,4}",
    ],
)
def test_origins_rebuild_what_xla_computes(op):
    program = module(op)
    operands = [OPERANDS[ref.name] for ref in program.instr("r").operands]
    positions, indices = origins(program, "r")
    rebuilt = np.vectorize(lambda position, index: operands[position].flat[index])(positions, indices)
    np.testing.assert_array_equal(rebuilt, run(program, [A, B, np.int32(0)])[0], strict=False)


@pytest.mark.parametrize(
    "op", ["s32[2,3,4] add(a, a)", "s32[1,1,1] dynamic-slice(a, p, p, p), dynamic_slice_sizes={1,1,1}"]
)
def test_there_are_none_where_elements_are_computed_or_steered_at_run_time(op):
    assert origins(module(op), "r") is None


def test_origins_of_stablehlo():
    program = mlir.read("""func.func @main(%a: tensor<2x3xf32>) -> tensor<3x2xf32> {
        %r = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
        return %r : tensor<3x2xf32> }""")
    assert origins(program, "r")[1].tolist() == np.arange(6).reshape(2, 3).T.tolist()
