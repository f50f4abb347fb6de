"""Each rule's bounds against what XLA computes at points inside the operands' ranges."""

import ml_dtypes
import numpy as np
import pytest

from hlo_viz.ir.syntax.hlo_attributes import encode_literal
from hlo_viz.ir.types import NUMPY_DTYPES
from hlo_viz.values import infer
from hlo_viz.xla.run import run

CASES, POINTS = 150, 6
DIRECTIONS = ("LT", "LE", "GT", "GE", "EQ", "NE")
EXACT = ["add(a, b)", "subtract(a, b)", "multiply(a, b)", "divide(a, b)", "minimum(a, b)", "maximum(a, b)"]
EXACT += ["negate(a)", "clamp(a, b, c)"]
BITWISE = [f"{op}(a, b)" for op in ("and", "or", "xor")] + ["not(a)"]
INTEGER = [
    f"{op}(a, b)" for op in ("remainder", "shift-left", "shift-right-logical", "shift-right-arithmetic", "power")
]
INTEGER += ["popcnt(a)", "count-leading-zeros(a)"]
FLOAT = [
    f"{op}(a)"
    for op in [
        "abs",
        "sign",
        "floor",
        "ceil",
        "round-nearest-afz",
        "round-nearest-even",
        "exponential",
        "exponential-minus-one",
        "log",
        "log-plus-one",
        "logistic",
        "sqrt",
        "rsqrt",
        "cbrt",
        "tanh",
        "sine",
        "cosine",
    ]
] + ["power(a, b)"]


def typed_ops(dtype):
    if dtype == "pred":
        ops = BITWISE
    elif dtype[0] in "su":
        ops = EXACT + BITWISE + INTEGER + ["abs(a)", "sign(a)"] * (dtype[0] == "s")
    else:
        ops = EXACT + FLOAT
    typed = [(dtype, op) for op in ops] + [("pred", f"compare(a, b), direction={way}") for way in DIRECTIONS]
    if dtype[0] in "fb":
        typed += [("pred", "is-finite(a)"), ("pred", "compare(a, b), direction=LE, type=TOTALORDER")]
    return typed + [(to, "convert(a)") for to in ("pred", "s8", "u8", "s32", "u64", "s64", "bf16", "f16", "f32", "f64")]


def integer_points(dtype, rng, narrow):
    """For each case, sorted points: every integer of a narrow range, or some of a wide one."""
    least, most = (0, 1) if dtype == "pred" else (int(end(ml_dtypes.iinfo(NUMPY_DTYPES[dtype]))) for end in ENDS)
    anchors = [least, most - 3, most // 2, 0, 0, 0, 0, 0, most.bit_length(), -9]
    rows = []
    for _ in range(CASES):
        if narrow:
            start, width = anchors[rng.integers(len(anchors))] + int(rng.integers(-4, 4)), int(rng.integers(POINTS))
            row = [start + min(step, width) for step in range(POINTS)]
        else:
            pool = [anchors[rng.integers(len(anchors))] for _ in range(2)]
            row = sorted(pool[rng.integers(2)] + int(rng.integers(-40, 40)) for _ in range(POINTS))
        rows.append([min(max(point, least), most) for point in row])
    return np.array(rows, np.uint64 if dtype == "u64" else np.int64).astype(NUMPY_DTYPES[dtype])


ENDS = (lambda info: info.min, lambda info: info.max)


def float_points(dtype, rng):
    info = ml_dtypes.finfo(NUMPY_DTYPES[dtype])
    special = np.array(
        [0.0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, info.max, info.tiny, info.smallest_subnormal, 88.7]
    )
    scale = 10.0 ** rng.integers(-3, 4, (CASES, 1))
    rows = (rng.normal(size=(CASES, POINTS)) + 3 * rng.normal(size=(CASES, 1))) * scale
    rows = np.where(rng.random(rows.shape) < 0.1, rng.choice(special, rows.shape), rows)
    rows = np.where(rng.random((CASES, 1)) < 0.15, rng.choice(special, (CASES, 1)), rows)
    return np.sort(rows).astype(NUMPY_DTYPES[dtype])


def bounds_and_truth(module, dtype, points):
    """Each op, with its fact for operands that lie between their first and last points, and its values at them all."""
    ops = typed_ops(dtype)
    ranged = []
    for number, (name, array) in enumerate(zip("abc", points)):
        ranged += [
            f"{name}_pick = pred[{CASES}] parameter({number})",
            f"{name}_low = {dtype}[{CASES}] constant({encode_literal(array[:, 0])})",
            f"{name}_high = {dtype}[{CASES}] constant({encode_literal(array[:, -1])})",
            f"{name} = {dtype}[{CASES}] select({name}_pick, {name}_low, {name}_high)",
        ]
    facts = infer(module("\n".join(ranged + [f"r{i} = {to}[{CASES}] {op}" for i, (to, op) in enumerate(ops)])))
    shape = f"[{CASES},{POINTS**3}]"
    lines = [f"{name} = {dtype}{shape} parameter({number})" for number, name in enumerate("abc")]
    lines += [f"r{i} = {to}{shape} {op}" for i, (to, op) in enumerate(ops)]
    lines.append(
        f"all = ({', '.join(to + shape for to, _ in ops)}) tuple({', '.join(f'r{i}' for i in range(len(ops)))})"
    )
    grid = np.indices((POINTS,) * 3).reshape(3, -1)
    truths = run(module("\n".join(lines)), [array[:, picks] for array, picks in zip(points, grid)])
    return [(op, facts[f"r{i}"], truth) for i, ((_, op), truth) in enumerate(zip(ops, truths))]


def assert_sound(op, fact, truth):
    with np.errstate(all="ignore"):
        for name, holds in (("lower", np.less_equal), ("upper", np.greater_equal)):
            bound = getattr(fact, name)
            assert (holds(bound.data[:, None], truth).all(1) | bound.mask).all(), f"{name} of {op} to {fact.type}"
        value = fact.value
        assert ((value.data[:, None] == truth).all(1) | (truth != truth).all(1) | value.mask).all(), op


@pytest.mark.parametrize("narrow", [True, False])
@pytest.mark.parametrize("dtype", ["pred", "s8", "u8", "s32", "u32", "s64", "u64"])
def test_integer_bounds_hold(module, dtype, narrow):
    rng = np.random.default_rng(1)
    for op, fact, truth in bounds_and_truth(module, dtype, [integer_points(dtype, rng, narrow) for _ in "abc"]):
        assert_sound(op, fact, truth)


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f32", "f64"])
def test_float_bounds_hold(module, dtype):
    rng = np.random.default_rng(2)
    for op, fact, truth in bounds_and_truth(module, dtype, [float_points(dtype, rng) for _ in "abc"]):
        assert_sound(op, fact, truth)
        assert "TOTALORDER" in op or "EQ" in op or fact.status != "dynamic", op


@pytest.mark.parametrize("dtype", ["s8", "s32", "s64"])
def test_arithmetic_on_independent_ranges_is_exact(module, dtype):
    rng = np.random.default_rng(3)
    starts, widths = rng.integers(-9, 6, (3, CASES, 1)), rng.integers(POINTS, size=(3, CASES, 1))
    points = (starts + np.minimum(np.arange(POINTS), widths)).astype(NUMPY_DTYPES[dtype])
    for op, fact, truth in bounds_and_truth(module, dtype, points):
        if op in [*EXACT, "abs(a)"]:
            assert fact.lower.tolist() == truth.min(1).tolist(), op
            assert fact.upper.tolist() == truth.max(1).tolist(), op
