"""Inferred types, held against XLA by running what was built; and each kind of ill-typed IR."""

import numpy as np
import pytest

import hlo_viz as hv

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
TEXTS = {
    "mlir": """func.func @main(%x: tensor<2x3xf32>) -> {mlir} {{
      %hole = "test.hole"(%x) : (tensor<2x3xf32>) -> {mlir}
      return %hole : {mlir}
    }}""",
    "hlo": """HloModule m
    ENTRY main {{
      x = f32[2,3] parameter(0)
      ROOT hole = {hlo} custom-call(x), custom_call_target="hole"
    }}""",
}


def filled(syntax, build, like=X):
    """A program whose one op, of the type of `like`, has been replaced by what `build` makes."""
    mlir, hlo = {"f": ("f32", "f32"), "i": ("i32", "s32"), "b": ("i1", "pred")}[like.dtype.kind]
    types = {"mlir": f"tensor<{''.join(f'{n}x' for n in like.shape)}{mlir}>", "hlo": f"{hlo}{list(like.shape)}"}
    fill = hv.pattern("test.hole", "custom-call", name="fill")(lambda op, b: build(b, op.operands[0]))
    return hv.load(TEXTS[syntax].format(**types)).apply(fill).final


SHARED = [
    (lambda d, x: d.subtract(1, d.multiply(x, 0.5)), 1 - X / 2),
    (lambda d, x: d.select(d.compare(x, 0, direction="GT"), x, 9), np.where(X > 0, X, 9)),
    (lambda d, x: d.not_(d.compare(x, x, comparison_direction="LT")), X == X),
    (lambda d, x: d.select(d.compare(x, np.float32(0), direction="GT"), 1.0, 0.0), np.float32(X > 0)),
    (lambda d, x: d.clamp(0, x, 1), X.clip(0, 1)),
    (lambda d, x: d.convert(x, dtype=np.int32), X.astype(np.int32)),
    (lambda d, x: d.reshape(x, shape=[-1, 2]), X.reshape(3, 2)),
    (lambda d, x: d.transpose(x, permutation=[1, 0]), X.T),
    (lambda d, x: d.reverse(x, dimensions=[1]), X[:, ::-1]),
    (lambda d, x: d.concatenate([x, x], dimension=1), np.hstack([X, X])),
    (lambda d, x: d.slice(x, start_indices=[0, 0], limit_indices=[1, 3], strides=[1, 2]), X[:1, ::2]),
    (lambda d, x: d.dynamic_update_slice(x, np.zeros((2, 1), np.float32), 0, 2), X * np.float32([1, 1, 0])),
    (lambda d, x: d.reduce(x, 0, dimensions=[1], body=lambda a, c: d.add(a, c)), X.sum(1)),
    (lambda d, x: d.iota(iota_dimension=0, shape=[3], dtype="s32"), np.arange(3, dtype=np.int32)),
    (lambda d, x: d.get_tuple_element(d.tuple(x, d.abs(x)), index=1), abs(X)),
    (lambda d, x: d.constant(X), X),
    (lambda d, x: d.constant(7, type=x.type), np.full_like(X, 7)),
    (lambda d, x: d.constant(value=[1, 2, 3], shape=[2, 3], dtype="i32"), np.int32([[1, 2, 3]] * 2)),
    (lambda d, x: d.multiply(d.add(x, np.ones((2, 3))), [[1, 2, 3]] * 2), (X + 1) * np.float32([1, 2, 3])),
    (lambda d, x: d.select(X > 0, x, np.zeros((2, 3))), X.clip(0)),
    (lambda d, x: d.convert(d.convert(d.multiply(x, 40), "i8"), "f32"), X * 40),
    (lambda d, x: d.compare(x, 0, "GT"), X > 0),
    (lambda d, x: d.reverse(d.transpose(d.reshape(x, [3, 2]), [1, 0]), [0]), X.reshape(3, 2).T[::-1]),
    (lambda d, x: d.slice(d.concatenate([x, x], 0), [1, 0], [3, 3]), X[::-1]),
    (lambda d, x: d.concatenate(x, X, dimension=0), np.vstack([X, X])),
]
OWN = [
    ("hlo", lambda b, x: b.hlo.dot(x, x, lhs_contracting_dims=[1], rhs_contracting_dims=[1]), X @ X.T),
    ("hlo", lambda b, x: b.hlo.broadcast(x, dimensions=[1, 2], shape=[2, 2, 3]), np.stack([X, X])),
    ("hlo", lambda b, x: b.hlo.pad(x, 0, padding="1_0x0_2"), np.pad(X, [(1, 0), (0, 2)])),
    ("hlo", lambda b, x: b.constant_like(x, 7), np.full_like(X, 7)),
    ("mlir", lambda b, x: b.stablehlo.dot(x, X.T), X @ X.T),
    ("mlir", lambda b, x: b.stablehlo.bitcast_convert(x, shape=[2, 3], dtype="s32"), X.view(np.int32)),
    ("mlir", lambda b, x: b.chlo.broadcast_add(x, X[0]), X + X[0]),
    ("mlir", lambda b, x: b.mhlo.transpose(b.mhlo.add(x, 1), permutation=[1, 0]), X.T + 1),
    ("mlir", lambda b, x: b.tf.Sum(b.tf.Mul(x, 2), -1, keep_dims=True), 2 * X.sum(-1, keepdims=True)),
    ("mlir", lambda b, x: b.tf.MatMul(x, x, transpose_a=True), X.T @ X),
    ("mlir", lambda b, x: b.tf.ArgMax(x, 0, dtype="s32"), X.argmax(0).astype(np.int32)),
    ("mlir", lambda b, x: b.tf.ConcatV2([x, x], -1), np.hstack([X, X])),
    ("mlir", lambda b, x: b.tf.Squeeze(b.tf.ExpandDims(x, -1), squeeze_dims=[2]), X),
    ("mlir", lambda b, x: b.tfl.add(x, 1, fused_activation_function="RELU"), np.maximum(X + 1, 0)),
    ("mlir", lambda b, x: b.op("tfl.add", [x, x], [x.type], {"fused_activation_function": '"NONE"'}), X + X),
    ("mlir", lambda b, x: b.tfl.pack(b.tfl.unpack(x, axis=1, num=3), axis=0), X.T),
    ("mlir", lambda b, x: b.tfl.split(1, x, num_splits=3)[2], X[:, 2:]),
    ("mlir", lambda b, x: b.tfl.split_v(x, [1, -1], 1, num_splits=2)[1], X[:, 1:]),
    ("mlir", lambda b, x: b.tfl.fully_connected(x, x, None), X @ X.T),
    ("mlir", lambda b, x: b.tfl.tile(b.tfl.pad(x, [[0, 1], [0, 0]]), [1, 2]), np.tile(np.pad(X, [(0, 1), (0, 0)]), 2)),
    ("mlir", lambda b, x: b.tfl.gather(b.tfl.transpose(x, [1, 0]), [2, 0], axis=0), X.T[[2, 0]]),
    (
        "mlir",
        lambda b, x: b.tfl.max_pool_2d(b.tfl.reshape(x, shape=[1, 2, 3, 1]), filter_height=2, filter_width=2),
        X[1, 1:].reshape(1, 1, 2, 1),
    ),
]


@pytest.mark.parametrize(("build", "expected"), SHARED)
@pytest.mark.parametrize(("syntax", "dialect"), [("hlo", "hlo"), ("mlir", "stablehlo")])
def test_hlo_and_stablehlo_are_built_with_the_same_words(syntax, dialect, build, expected):
    module = filled(syntax, lambda b, x: build(getattr(b, dialect), x), expected)
    np.testing.assert_array_equal(module.run(X)[0], expected, strict=True)


@pytest.mark.parametrize(("syntax", "build", "expected"), OWN)
def test_each_dialects_own_ops_get_their_types(syntax, build, expected):
    np.testing.assert_array_equal(filled(syntax, build, expected).run(X)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("syntax", "build", "message"),
    [
        ("mlir", lambda b, x: b.tfl.transpose(x, [1, 0]), "has type f32[3,2], but the op's result has type f32[2,3]"),
        ("hlo", lambda b, x: b.hlo.convert(x, dtype="s32"), "has type s32[2,3]"),
        ("mlir", lambda b, x: b.stablehlo.add(x, X[0]), "f32[2,3] and f32[3] have different shapes"),
        ("hlo", lambda b, x: b.hlo.add(x, b.constant(X.astype(np.float64))), "different element types"),
        ("mlir", lambda b, x: b.tfl.add(x, X.T), "do not broadcast"),
        ("mlir", lambda b, x: b.tfl.reshape(x, [5]), "has 6 elements and cannot be reshaped to [5]"),
        ("hlo", lambda b, x: b.hlo.reshape(x, shape=[4, -1]), "cannot be reshaped"),
        ("mlir", lambda b, x: b.tfl.concatenation([x, x], axis=2), "axis 2 is out of range"),
        ("mlir", lambda b, x: b.tfl.concatenation([x, x]), "needs the attribute axis="),
        ("mlir", lambda b, x: b.tfl.slice(x, [1, 0], [2, 3]), "is not inside"),
        ("mlir", lambda b, x: b.stablehlo.add(x), "takes 2 operands, not 1"),
        ("mlir", lambda b, x: b.stablehlo.add(x, x, shape=[6]), "its result is f32[2,3]"),
        ("mlir", lambda b, x: b.stablehlo.and_(x, x), "does not take elements of type f32"),
        ("mlir", lambda b, x: b.stablehlo.select(x, x, x), "not pred"),
        ("mlir", lambda b, x: b.tfl.add(x, x, "RELU"), "pass attributes by keyword"),
        ("mlir", lambda b, x: b.stablehlo.compare(x, x, direction=">"), "not one of EQ"),
        ("mlir", lambda b, x: b.stablehlo.dot(x, x), "contracting"),
        ("mlir", lambda b, x: b.stablehlo.reduce(x, 0, dimensions=[0]), "pass its reducer as body="),
        ("mlir", lambda b, x: b.stablehlo.reduce(x, 0, dimensions=[0], body=lambda a: a), "must take 2 arguments"),
        ("hlo", lambda b, x: b.hlo.reduce(x, 0, dimensions=[0], body=lambda a, c: x), "not in scope"),
        ("mlir", lambda b, x: b.stablehlo.mul(x, x), "did you mean b.stablehlo.multiply?"),
        ("hlo", lambda b, x: b.hlo.exp(x), "did you mean b.hlo.exponential?"),
        ("mlir", lambda b, x: b.tfl.multiply(x, x), "did you mean b.tfl.mul?"),
        ("mlir", lambda b, x: b.tf.neg(x), "did you mean b.tf.Neg?"),
        ("mlir", lambda b, x: b.stablehlo.zzz(x), "check its name"),
        ("mlir", lambda b, x: b.stablehlo.convert(x, dtype="i8"), "has type s8[2,3]"),
        ("mlir", lambda b, x: b.stablehlo.convert(x, dtype="ui16"), "has type u16[2,3]"),
        ("mlir", lambda b, x: b.constant(0, x.type), "a whole type goes in type="),
        ("mlir", lambda b, x: b.constant([1, 2], shape=[2, 3]), "s32[2] does not fill the shape [2, 3]"),
        ("mlir", lambda b, x: b.constant(1, shape=[None]), "b.constant_like"),
        ("mlir", lambda b, x: b.stablehlo.cholesky(x, type=x.type), "cholesky"),
        ("mlir", lambda b, x: b.stablehlo.add(x, x, type="f32[2,3]"), "is not a type"),
        ("mlir", lambda b, x: b.constant(0.5, "s32"), "does not fit"),
        ("mlir", lambda b, x: b.hlo.add(x, x), "build with b.stablehlo"),
        ("hlo", lambda b, x: b.stablehlo.add(x, x), "build with b.hlo"),
        ("mlir", lambda b, x: X, "b.constant"),
        ("mlir", lambda b, x: [x, x], "2 values for an op with 1 results"),
    ],
)
def test_ill_typed_ir_is_an_error_that_names_the_pattern_and_the_node(syntax, build, message):
    with pytest.raises(hv.HloVizError, match="pattern fill built ill-typed IR on node hole") as caught:
        filled(syntax, build)
    assert message in str(caught.value)
    assert caught.value.trace.final.node("hole")


def test_an_op_without_its_dialect_is_an_error_that_shows_the_way():
    with pytest.raises(hv.HloVizError, match=r"through their dialect, as in b\.hlo\."):
        filled("hlo", lambda b, x: b.add(x, x))


def test_a_pattern_for_an_op_that_the_module_lacks_leaves_a_note():
    trace = hv.load(TEXTS["hlo"].format(hlo="f32[]"))
    misspelt, quiet = (hv.pattern(op, name="p")(lambda op, b: None) for op in ("custom_call", "custom-call"))
    (note,) = trace.apply(misspelt).notes
    assert note == "p was offered nothing: the module has no custom_call. The nearest is custom-call."
    assert not trace.apply(quiet, "legalize-tf").notes
