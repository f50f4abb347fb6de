"""How much error each op may have, whichever way a compiler generates it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.interpreter import Operation
from hlo_viz.interpreter.kernels import SECOND, combiner
from hlo_viz.interpreter.precision import is_inexact, roundoff
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Type, leaves
from hlo_viz.ops import attributes
from hlo_viz.ops.definition import Trait
from hlo_viz.xla.dispatch import platform_name

# Libraries promise their functions to within a few units in the last place, of f32 for the types narrower than that.
_APPROXIMATED = 4
_F32, _F16, _BF16 = (roundoff(NUMPY_DTYPES[name]) for name in ("f32", "f16", "bf16"))
# The precision to which a dot rounds its operands, by a word in its algorithm or else by the platform. TF32 has as many
# digits as f16.
_MULTIPLIED_AS = {"bf16": _BF16, "f16": _F16, "tf32": _F16, "tpu": _BF16, "gpu": _F16}


class ErrorModel(NamedTuple):
    """Each figure is the relative error of one rounding, or 0 for none."""

    result: float = 0
    operands: float = 0
    """The op may return the exact result for operands that have this much error, as a library routine does."""
    accumulation: float = 0
    terms: float = 0
    """A sum has up to this many terms, and adds them in any order."""

    @property
    def is_exact(self) -> bool:
        return not any(self)


def error_model(op: Operation, operands: Sequence[Any]) -> ErrorModel:
    """The error that the op may have.

    Only the shapes, types and indices in `operands` matter, so any call's will do.
    """
    given = roundoffs(leaf for ref in op.instr.operands for leaf in leaves(op.program.type_of(ref)))
    own = max((roundoff(dtype) for dtype in op.dtypes if is_inexact(dtype)), default=0)
    # An op that cannot be widened rounds its operands, even in a run that rounds nothing else.
    narrowing = 0 if op.is_wide else max(given, default=0)
    combines = combiner(op.program, op.instr) if op.has(Trait.REDUCTION) else ""
    is_complex = any(dtype.kind == "c" for dtype in op.dtypes) or any(map(np.iscomplexobj, operands))
    if op.code in ("convert", "iota"):
        return ErrorModel(own if own and _loses_digits(op, own, given) else 0)
    if not own or op.has(Trait.DISCONTINUOUS) or (op.has(Trait.EXACT) and (op.code, is_complex) != ("abs", True)):
        return ErrorModel(operands=narrowing)
    if op.has(Trait.ROUNDED_ONCE):
        is_approximated = op.has(Trait.APPROXIMATE_ON_GPU) and own >= _F32 and platform_name(op.call.platform) == "gpu"
        return ErrorModel(own + _APPROXIMATED * _F32 if is_approximated else own)
    if op.has(Trait.CONTRACTION):
        return ErrorModel(own, _multiplied_as(op), min(own, _F32), _count_terms(op, operands))
    if combines == "add" and len(op.dtypes) == 1:
        return ErrorModel(own, narrowing, own, _count_terms(op, operands))
    if combines in ("maximum", "minimum", SECOND):
        return ErrorModel(operands=narrowing)
    approximated = max(own, _APPROXIMATED * min(own, _F32))
    return ErrorModel(approximated, 0 if op.is_numpy and not op.instr.bodies else approximated)


def roundoffs(types: Iterable[Type]) -> list[float]:
    return [
        roundoff(each.numpy_dtype) for each in types if isinstance(each, Tensor) and each.kind in ("float", "complex")
    ]


def _loses_digits(op: Operation, own: float, given: Sequence[float]) -> bool:
    if op.code == "iota":
        return isinstance(op.instr.type, Tensor) and max(op.instr.type.max_shape or (0,)) > 1 / own
    source = op.program.type_of(op.instr.operands[0])
    return own > given[0] if given else isinstance(source, Tensor) and source.kind != "bool"


def _multiplied_as(op: Operation) -> float:
    attrs = op.instr.attrs
    is_highest = "highest" in attrs.get(attributes.PRECISION.key(op.instr.syntax), "").lower()
    words = attrs.get("algorithm") or ("" if is_highest else platform_name(op.call.platform))
    return next((unit for word, unit in _MULTIPLIED_AS.items() if word in words), 0)


def _count_terms(op: Operation, operands: Sequence[Any]) -> float:
    """The largest number of terms in any element's sum. It is found by running the op on arrays of ones."""
    ones = (
        np.broadcast_to(np.ones((), each.dtype), each.shape) if each.dtype.kind in "fc" else each for each in operands
    )
    return max(float(abs(op(*ones)).max(initial=0)), 1)
