"""The device transform, against numpy, LiteRT and what upstream's own test expects."""

import itertools
import re

import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.formats import tflite
from hlo_viz.ir.syntax.mlir_types import write_type

TRANSFORM = "tfl-device-transform"
NONE = {"fused_activation_function": "NONE"}
ACTIVATIONS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
STRIDES = {"dilation_h_factor": 1, "dilation_w_factor": 1, "stride_h": 1, "stride_w": 1, "padding": "VALID"} | NONE


def floats(*shape):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), np.float32)


def shapes_and_axes(extra=0):
    rng = np.random.default_rng(0)
    for rank in range(1 - extra, 5):
        for axis in range(-rank - extra, rank + extra):
            yield floats(*rng.integers(1, 4, rank).tolist()), axis


def packs():
    for x, axis in shapes_and_axes(extra=1):
        values = [x, np.asarray(x + 1), np.asarray(x + 2)]
        yield "tfl.pack", values, np.stack(values, axis), {"axis": axis, "values_count": 3}


def concatenations():
    for x, axis in shapes_and_axes():
        y = np.concatenate([x + 1, x + 2], axis)
        yield "tfl.concatenation", [x, y], np.concatenate([x, y], axis), {"axis": axis} | NONE


def splits():
    for number, (x, axis) in enumerate(shapes_and_axes()):
        x, size = np.concatenate([x, x + 1, x + 2, x + 3], axis), 4 * x.shape[axis]
        count = [1, 2, 4][number % 3]
        yield "tfl.split", [axis, x], np.split(x, count, axis), {"num_splits": count}
        sizes = [1, size - 3, 2]
        sizes[number % 3] = -1
        yield "tfl.split_v", [x, sizes, axis], np.split(x, [1, size - 2], axis), {"num_splits": 3}


def slices():
    for x, axis in shapes_and_axes():
        begin, size = [n // 2 for n in x.shape], [1] * x.ndim
        size[axis] = -1
        yield (
            "tfl.slice",
            [x, begin, size],
            x[tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size))],
            {},
        )


def squared_differences():
    for x, _ in shapes_and_axes():
        yield "tfl.squared_difference", [x, x[::-1].copy()], (x - x[::-1]) ** 2, {}


def fully_connected():
    layouts = [((4,), 4, False), ((3, 4), 4, True), ((2, 3, 4), 4, True), ((2, 3, 4), 4, False), ((2, 3, 4), 12, False)]
    activations = itertools.cycle(ACTIVATIONS)
    for (shape, depth, keep), bias in itertools.product(layouts, (floats(5), None)):
        x, weights, activation = floats(*shape) * 3, floats(5, depth), next(activations)
        rows = (x if keep else x.reshape(-1, depth)) @ weights.T + (0 if bias is None else bias)
        attrs = {"fused_activation_function": activation, "keep_num_dims": keep, "weights_format": "DEFAULT"}
        yield "tfl.fully_connected", [x, weights, bias], np.clip(rows, *ACTIVATIONS[activation]), attrs


def convolutions():
    x, kernel = floats(1, 3, 3, 2), floats(4, 1, 1, 2)
    yield "tfl.conv_2d", [x, kernel, None], x @ kernel[:, 0, 0].T, STRIDES


FAMILIES = [packs, concatenations, splits, slices, squared_differences, fully_connected, convolutions]


@pytest.mark.parametrize("family", FAMILIES)
def test_patterns_match_numpy_through_xla_and_in_litert(ops, family):
    cases = [ops.case(*case) for case in family()]
    final = ops.check(cases, TRANSFORM).final
    assert set(ops.names(final)) <= {
        f"tfl.{op}" for op in ("reshape", "concatenation", "slice", "sub", "mul", "conv_2d")
    }
    assert all(node.type.rank >= 4 for node in final.nodes if node.op in ("tfl.slice", "tfl.concatenation"))
    assert "tfl.no_value" not in {node.op for node in final.nodes}
    ops.compare(cases, ops.interpret(tflite.write(final._program), ops.write(cases)[1]))


@pytest.mark.parametrize("family", [packs, splits])
def test_a_dynamic_batch_is_rewritten_where_it_can_be(ops, family):
    assert ops.check([ops.case(*case) for case in family()], TRANSFORM, shapes="batch").steps[0].rewrites


def test_a_concatenation_keeps_its_fused_activation(ops):
    x, attrs = floats(2, 3), {"axis": 0, "fused_activation_function": "RELU"}
    ops.check([ops.case("tfl.concatenation", [x, -x], np.maximum(np.concatenate([x, -x]), 0), attrs)], TRANSFORM)


X = floats(2, 4)
INDICES = np.array([0, 1], np.int32)
IMAGE = floats(1, 1, 1, 1)


@pytest.mark.parametrize(
    ("case", "shapes", "reason"),
    [
        (("tfl.pack", [X, X], floats(2, 2, 4), {"axis": 0}), "dynamic", "only one dynamic size"),
        (("tfl.pack", [X, X], floats(2, 2, 4), {"axis": 0}), "unranked", "needs to know its rank"),
        (("tfl.pack", [X, X], floats(2, 2, 4), {"axis": 3}), "static", "axis 3 is out of range"),
        (("tfl.squared_difference", [X, X[0]], X), "static", "shapes differ: f32[2,4] and f32[4]"),
        (("tfl.split", [1, X], np.split(X, 2, 1)), "batch", "f32[?,4], and this rewrite needs a static shape"),
        (("tfl.split_v", [X, INDICES, 0], [X[:0], X]), "static", "list of sizes is not a constant"),
        (("tfl.split_v", [X, [-1, 1], 0], [X[:1], X[1:]]), "batch", "no known start"),
        (("tfl.slice", [X, INDICES, [1, 1]], X[:1, :1]), "static", "begin is not a constant"),
        (("tfl.slice", [IMAGE, [0] * 4, [1] * 4], IMAGE), "static", "already has 4 dimensions"),
        (("tfl.concatenation", [X, X], floats(4, 4), {"axis": 0}), "batch", "static shape"),
        (("tfl.fully_connected", [X, X, None], X @ X.T), "batch", "static shape"),
        (("tfl.fully_connected", [X, X, None], X @ X.T, {"weights_format": "SHUFFLED4x16INT8"}), "static", "shuffled"),
        (("tfl.conv_2d", [IMAGE, IMAGE, floats(1)], IMAGE, STRIDES), "static", "already has a bias"),
        (("tfl.conv_2d", [IMAGE, IMAGE, None], IMAGE.astype(np.int32), STRIDES), "static", "only a float"),
        (("tfl.conv_2d", [IMAGE, IMAGE, None], IMAGE, STRIDES), "dynamic", "static number of channels"),
    ],
)
def test_a_failed_precondition_is_a_reason(ops, case, shapes, reason):
    (step,) = hv.load(ops.write([ops.case(*case)], shapes)[0]).apply(TRANSFORM).steps
    assert not step.rewrites
    assert reason in step.declined[0].reason


def checked_ops(chunk):
    """The ops other than constants that a test's CHECK lines expect, with their result types and some attributes."""
    lines = re.findall(r'CHECK(?:-NEXT)?:.* = "?(tfl?\.\w+)"?(.*)-> (tensor<\S+>)', chunk)
    renamed = {"tf.Sub": "tfl.sub", "tf.Mul": "tfl.mul"}
    return [
        (renamed.get(op, op), type_, dict(re.findall(r'(axis|padding|\w+_[hw]\w*) = (\d+ : i32|"\w+")', middle)))
        for op, middle, type_ in lines
        if "const" not in op.lower()
    ]


@pytest.mark.parametrize("file", ["device-transform-gpu.mlir", "tf2.7_2021/device-transform-gpu.mlir"])
def test_the_ops_agree_with_upstreams_check_lines(ops, corpus, file):
    chunks = [chunk for chunk in (corpus / "tfl" / file).read_text().split("// -----") if "@sub(" not in chunk]
    assert len(chunks) > 8
    for chunk in chunks:
        trace = hv.load(chunk).apply(TRANSFORM)
        if "CHECK-NOT" in chunk:
            assert trace.final.text == trace.initial.text
            assert trace.steps[0].declined
            continue
        nodes, expected = [node for node in trace.final.nodes if node.op in ops.names(trace.final)], checked_ops(chunk)
        assert [(node.op, write_type(node.type)) for node in nodes] == [row[:2] for row in expected]
        assert all(row[2].items() <= node.attrs.items() for node, row in zip(nodes, expected))
        constants = [node.constant for node in trace.final.nodes if node.constant is not None]
        for elements, count in re.findall(r"CHECK.*dense<([^>]*)> : tensor<(\d+)x", chunk):
            values = np.broadcast_to(np.array(elements.strip("[]").split(","), float), int(count))
            assert any(np.array_equal(values, constant) for constant in constants)
