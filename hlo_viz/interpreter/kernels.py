"""The common ops in numpy, on arrays whose floats have 64 bits. They need no compile, and share no code with XLA."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.interpreter import window_kernels
from hlo_viz.interpreter.precision import Dtype, wide_dtype, widened
from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.indexing.dynamic import Gather, starts_of
from hlo_viz.ops.indexing.pieces import Shape, broadcast_axes, move, shape_of

Kernel = Callable[..., Any]

SECOND = "second"
"""The name for a combiner that returns its second parameter, as that of an overwriting scatter does."""

_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add, "and": np.bitwise_and, "maximum": np.maximum, "minimum": np.minimum, "multiply": np.multiply,
    "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip
_DIRECTIONS = {
    "EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal, "GT": np.greater, "GE": np.greater_equal,
}  # fmt: skip


def _shift_right_logical(x: np.ndarray, by: np.ndarray) -> np.ndarray:
    unsigned = f"u{x.itemsize}"
    return np.asarray(x.view(unsigned) >> by.view(unsigned)).view(x.dtype)


def _divide_integers(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Divides, and rounds towards zero. XLA defines the result of a division by zero as all ones."""
    return np.where(y == 0, ~np.zeros((), x.dtype), (x - np.fmod(x, y)) // y)


# The outer key lists the numpy dtype kinds of the first operand for which the kernels are valid.
_ELEMENTWISE: dict[str, dict[str, Kernel]] = {
    "biuf": {
        "maximum": np.maximum, "minimum": np.minimum,
        "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    },
    "biufc": {"add": np.add, "multiply": np.multiply},
    "iufc": {"subtract": np.subtract, "negate": np.negative, "chlo.square": np.square},
    "biu": {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    "b": {"select": np.where},
    "ifc": {"abs": np.abs},
    "i": {"sign": np.sign, "shift-right-arithmetic": np.right_shift},
    "iu": {
        "shift-left": np.left_shift, "shift-right-logical": _shift_right_logical, "divide": _divide_integers,
        "remainder": lambda x, y: np.where(y == 0, x, np.fmod(x, y)),
    },
    "fc": {"real": np.real, "imag": np.imag},
    "f": {
        "atan2": np.arctan2, "cbrt": np.cbrt, "ceil": np.ceil, "cosine": np.cos, "divide": np.divide,
        "exponential": np.exp, "exponential-minus-one": np.expm1, "floor": np.floor, "is-finite": np.isfinite,
        "log": np.log, "log-plus-one": np.log1p, "logistic": lambda x: 1 / (1 + np.exp(-x)), "power": np.power,
        "remainder": np.fmod, "round-nearest-even": np.rint, "rsqrt": lambda x: 1 / np.sqrt(x),
        "sign": lambda x: np.copysign(np.sign(x), x), "sine": np.sin, "sqrt": np.sqrt, "tan": np.tan, "tanh": np.tanh,
    },
}  # fmt: skip
_BY_KIND = {
    (code, kind): kernel for kinds, row in _ELEMENTWISE.items() for kind in kinds for code, kernel in row.items()
}


class _TypedOp(NamedTuple):
    program: Program
    instr: Instr
    shapes: Sequence[Shape]
    dtypes: Sequence[Dtype]
    """The operands' element types, as the interpreter holds them."""
    shape: Shape
    dtype: Dtype


def numpy_kernel(program: Program, instr: Instr) -> Kernel | None:
    """The function from the op's operands to its one array, or None if XLA has to compute it."""
    types = [*map(program.type_of, instr.operands), instr.type]
    tensors = [type_ for type_ in types if isinstance(type_, Tensor) and type_.kind != "opaque"]
    if len(tensors) < len(types):
        return None
    code = opcode(instr)
    *shapes, shape = map(shape_of, tensors)
    *dtypes, dtype = (wide_dtype(type_.numpy_dtype) for type_ in tensors)
    if 0 in shape:
        return lambda *_: np.zeros(shape, dtype)
    if code in _MOVEMENT:
        return _MOVEMENT[code](_TypedOp(program, instr, shapes, dtypes, shape, dtype))
    if any(each.kind not in "biufc" for each in (*dtypes, dtype)):  # numpy has no arithmetic on 4-bit integers.
        return None
    if code in _ARITHMETIC:
        return _ARITHMETIC[code](_TypedOp(program, instr, shapes, dtypes, shape, dtype))
    return _BY_KIND.get((code, dtypes[0].kind)) if dtypes else None


def combiner(program: Program, instr: Instr) -> str:
    """The opcode of the one op, ignoring converts, that a combiner applies to its two parameters. Otherwise empty."""
    if len(instr.bodies) != 1:
        return ""
    body = program.bodies[instr.bodies[0]]
    work = [each for each in body.instrs if opcode(each) not in ("parameter", "convert", "return")]
    if len(body.params) == 2 and [ref.name for ref in body.outputs] == [body.params[1]]:
        return SECOND
    if len(body.params) != 2 or len(work) != 1:
        return ""
    if opcode(work[0]) == "call":
        return combiner(program, work[0])
    names = {ref.name for ref in work[0].operands}
    return opcode(work[0]) if len(names) == 2 and names <= body.by_name.keys() else ""


def _constant(op: _TypedOp) -> Kernel:
    value = widened(literals.constant_value(op.instr))
    return lambda: value


def _iota(op: _TypedOp) -> Kernel:
    axis = attributes.IOTA_DIMENSION.of(op.instr, 0)
    counts = np.arange(op.shape[axis]).astype(op.dtype).reshape(-1, *(1,) * (len(op.shape) - axis - 1))
    return lambda: np.broadcast_to(counts, op.shape)


def _broadcast(op: _TypedOp) -> Kernel:
    axes = broadcast_axes(op.instr, len(op.shapes[0]), len(op.shape))
    order, sizes = np.argsort(axes).tolist(), dict(zip(axes, op.shapes[0]))
    aligned = [sizes.get(axis, 1) for axis in range(len(op.shape))]
    return lambda x: np.broadcast_to(x.transpose(order).reshape(aligned), op.shape)


def _pad(op: _TypedOp) -> Kernel:
    edges = attributes.padding(op.instr)

    def kernel(x: np.ndarray, fill: np.ndarray) -> np.ndarray:
        for axis, (low, high, interior) in enumerate(edges):
            x = window_kernels.padded(x, fill, axis, low, high, interior + 1)
        return x

    return kernel


def _concatenate(op: _TypedOp) -> Kernel:
    axis = attributes.DIMENSION.of(op.instr)
    return lambda *parts: np.concatenate(parts, axis)


def _window(starts: Sequence[np.ndarray], whole: Shape, part: Shape) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts_of(starts, whole, part), part))


def _dynamic_update_slice(op: _TypedOp) -> Kernel:
    def kernel(x: np.ndarray, update: np.ndarray, *starts: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[_window(starts, x.shape, update.shape)] = update
        return result

    return kernel


def _gather(op: _TypedOp) -> Kernel:
    gather = Gather.of(op.instr, op.shapes[1], op.shape)
    limit = math.prod(op.shape)
    return lambda x, indices: np.broadcast_to(move(gather.pieces(x.shape, indices), [x], op.shape, limit), op.shape)


def _compare(op: _TypedOp) -> Kernel | None:
    if op.dtypes[0].kind == "c" or attributes.COMPARE_TYPE.of(op.instr) == "TOTALORDER":
        return None
    return _DIRECTIONS[attributes.DIRECTION.of(op.instr)]


def _convert(op: _TypedOp) -> Kernel | None:
    if op.dtypes[0].kind == "c" and op.dtype.kind != "c":
        return None
    if op.dtypes[0].kind != "f" or op.dtype.kind not in "iu":
        return lambda x: x.astype(op.dtype, copy=False)
    limits = np.iinfo(op.dtype)
    most = np.array(limits.max, op.dtype)
    # XLA saturates, and makes 0 of a NaN.
    return lambda x: np.where(x >= most, most, np.nan_to_num(x).clip(limits.min, limits.max).astype(op.dtype))


def _dot(op: _TypedOp) -> Kernel | None:
    left, right = op.shapes[:2]
    if op.dtype.kind == "b" or len(op.shapes) != 2:
        return None
    lhs, rhs = attributes.dot_dimensions(op.instr, len(left), len(right))

    def as_matrices(shape: Shape, *groups: list[int]) -> Kernel:
        order = [axis for group in groups for axis in group]
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        return lambda x: x.astype(op.dtype, copy=False).transpose(order).reshape(sizes)

    rows = as_matrices(left, lhs.batch, lhs.free, lhs.contracting)
    columns = as_matrices(right, rhs.batch, rhs.contracting, rhs.free)
    return lambda x, y: (rows(x) @ columns(y)).reshape(op.shape)


def _combining(op: _TypedOp) -> np.ufunc | None:
    is_plain = len(op.dtypes) == 2 and op.dtypes[0] == op.dtype and op.dtype.kind != "c"
    return _COMBINERS.get(combiner(op.program, op.instr)) if is_plain and 0 not in op.shapes[0] else None


def _reduce(op: _TypedOp) -> Kernel | None:
    combine, axes = _combining(op), tuple(attributes.DIMENSIONS.of(op.instr))
    return None if combine is None else lambda x, init: combine(combine.reduce(x, axes, op.dtype), init)


def _reduce_window(op: _TypedOp) -> Kernel | None:
    combine = _combining(op)
    return None if combine is None else window_kernels.reduce_window(op.instr, combine, op.shape)


def _scatter(op: _TypedOp) -> Kernel | None:
    code = combiner(op.program, op.instr)
    if len(op.shapes) != 3 or op.dtypes[2] != op.dtype or op.dtype.kind == "c" or code not in (*_COMBINERS, SECOND):
        return None
    locate = window_kernels.scatter_targets(op.instr, *op.shapes)

    def kernel(x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        result, (targets, is_inside) = x.flatten(), locate(indices)
        if code == SECOND:
            result[targets[is_inside]] = updates[is_inside]
        else:
            _COMBINERS[code].at(result, targets[is_inside], updates[is_inside])
        return result.reshape(op.shape)

    return kernel


def _convolution(op: _TypedOp) -> Kernel | None:
    is_plain = op.dtype.kind == "f" and op.dtypes == [op.dtype] * 2 and all(map(all, op.shapes))
    return window_kernels.convolution(op.instr, op.shape) if is_plain else None


_MOVEMENT: dict[str, Callable[[_TypedOp], Kernel]] = {
    "broadcast": _broadcast,
    "concatenate": _concatenate,
    "constant": _constant,
    "dynamic-slice": lambda op: lambda x, *starts: x[_window(starts, x.shape, op.shape)],
    "dynamic-update-slice": _dynamic_update_slice,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": lambda op: lambda x: x.reshape(op.shape),
    "reverse": lambda op: partial(np.flip, axis=tuple(attributes.DIMENSIONS.of(op.instr))),
    "slice": lambda op: itemgetter(tuple(attributes.slices(op.instr))),
    "transpose": lambda op: partial(np.transpose, axes=attributes.PERMUTATION.of(op.instr)),
}
_ARITHMETIC: dict[str, Callable[[_TypedOp], Kernel | None]] = {
    "compare": _compare,
    "convert": _convert,
    "convolution": _convolution,
    "dot": _dot,
    "reduce": _reduce,
    "reduce-window": _reduce_window,
    "scatter": _scatter,
}
