import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.xla.run import run

SHAPES = [(24,), (4, 6), (6, 4), (2, 3, 4), (4, 1, 3, 2)]
laid_out = st.sampled_from(SHAPES).flatmap(lambda shape: st.tuples(st.just(shape), st.permutations(range(len(shape)))))


def bitcast(source, target):
    return hlo.read(f"ENTRY e {{\n x = {source} parameter(0)\n ROOT y = {target} bitcast(x)\n}}")


def written(shape, layout):
    return f"s32[{','.join(map(str, shape))}]{{{','.join(map(str, layout))}}}"


def view(memory, shape, layout):
    strides, stride = [0] * len(shape), memory.itemsize
    for axis in layout:
        strides[axis], stride = stride, stride * shape[axis]
    return np.lib.stride_tricks.as_strided(memory, shape, strides)


@settings(max_examples=15)
@given(laid_out, laid_out)
def test_a_bitcast_reads_the_same_memory_by_another_layout(source, target):
    memory = np.arange(24, dtype=np.int32)
    (result,) = run(bitcast(written(*source), written(*target)), [view(memory, *source)])
    np.testing.assert_array_equal(result, view(memory, *target))


@pytest.mark.parametrize(
    ("source", "array", "target", "dtype"),
    [
        ("f32[2,2]{1,0}", np.float32([[1, -2], [3, 0.1]]), "s32[4]{0}", np.int32),
        ("f32[2]{0}", np.float32([1, 0.1]), "u8[8]{0}", np.uint8),
        ("u16[4]{0}", np.uint16([1, 2, 3, 4]), "u32[2]{0}", np.uint32),
        ("pred[2]{0}", np.array([True, False]), "s8[2]{0}", np.int8),
    ],
)
def test_a_bitcast_to_other_elements_keeps_the_bits(source, array, target, dtype):
    np.testing.assert_array_equal(run(bitcast(source, target), [array])[0], array.ravel().view(dtype), strict=True)


def test_a_bitcast_of_tiled_memory_is_refused():
    with pytest.raises(HloVizError, match="before layout assignment"):
        run(bitcast("f32[2,3]{1,0:T(8,128)}", "f32[6]{0:T(256)}"), [np.ones((2, 3), np.float32)])


def test_a_scheduled_module_from_another_backend_runs():
    program = hlo.read("""HloModule m, is_scheduled=true, input_output_alias={ {}: (0, {}, may-alias) }
    kernel {
      p = f32[2,3]{0,1} parameter(0)
      ROOT n = f32[2,3]{0,1} negate(p)
    }
    ENTRY e {
      x = f32[2,3]{0,1} parameter(0)
      start = (f32[2,3]{0,1:S(1)}, f32[2,3]{0,1}, u32[]) copy-start(x)
      f = f32[2,3]{0,1} fusion(x), kind=kCustom, calls=kernel, backend_config={"fusion_backend_config":{"kind":"k"}}
      done = f32[2,3]{0,1:S(1)} copy-done(start)
      ROOT y = f32[2,3]{0,1} multiply(f, done), control-predecessors={start}
    }""")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_equal(run(program, [x]), [-x * x])
