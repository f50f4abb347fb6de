"""The passes that lower tf and tfl ops to StableHLO. Where two ops mean the same, one pattern lowers both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import wraps
from typing import Literal

from hlo_viz.errors import HloVizError
from hlo_viz.ir.node import Node
from hlo_viz.rewrite import Builder, Decline, Pass, Pattern, pattern, pattern_pass
from hlo_viz.rewrite.patterns import Outcome
from hlo_viz.tensorflow.legalize import (
    activations,
    convolution,
    elementwise,
    images,
    indexing,
    matmul,
    reductions,
    shapes,
    structure,
)
from hlo_viz.tensorflow.legalize.argmax import (
    argmax_of_numbers,
    argmax_one_pass,
    argmax_two_pass,
    in_one_pass,
    in_two_passes,
)
from hlo_viz.tensorflow.legalize.leaky_relu import FORMS as LEAKY_RELU_FORMS
from hlo_viz.tensorflow.legalize.sampling import multinomial
from hlo_viz.tensorflow.preconditions import is_quantized

NO_LOWERING = "no_lowering"

_FAMILIES = (structure, elementwise, activations, reductions, shapes, indexing, matmul, convolution, images)
_ARGMAX_FORMS = {"one-pass": (argmax_one_pass, in_one_pass), "two-pass": (argmax_two_pass, in_two_passes)}
_QUANTIZED = "it is quantized, and only float and plain integer ops have a lowering"


def legalize_tf(
    *,
    leaky_relu: Literal["constant-like", "broadcast"] = "constant-like",
    argmax: Literal["one-pass", "two-pass"] = "one-pass",
    tie_low: bool = True,
) -> Pass:
    """Lowers tf ops to CHLO and StableHLO.

    `leaky_relu="broadcast"` and `argmax="two-pass"` choose TensorFlow's older lowerings. With `tie_low=False`, ArgMax
    and ArgMin give the highest index among equal elements.
    """
    for option, value, forms in (("leaky_relu", leaky_relu, LEAKY_RELU_FORMS), ("argmax", argmax, _ARGMAX_FORMS)):
        if value not in list(forms):
            raise HloVizError(f"{option}={value!r} is not a lowering; choose {' or '.join(map(repr, forms))}")
    argmax_pattern, build_argmax = _ARGMAX_FORMS[argmax]
    chosen = [*LEAKY_RELU_FORMS[leaky_relu], argmax_pattern(tie_low), multinomial(build_argmax, tie_low)]
    is_default = (leaky_relu, argmax, tie_low) == ("constant-like", "one-pass", True)
    return pattern_pass("legalize-tf", _for_dialect("tf", chosen), reference=is_default)


def legalize_tfl() -> Pass:
    """Lowers float tfl ops to StableHLO."""
    return pattern_pass("legalize-tfl", _for_dialect("tfl", [argmax_of_numbers]), reference=True)


def _for_dialect(dialect: str, chosen: Sequence[Pattern]) -> list[Pattern]:
    patterns = []
    for each in (*chosen, *(each for family in _FAMILIES for each in family.PATTERNS)):
        if ops := tuple(op for op in each.ops if op.partition(".")[0] in (dialect, "arith")):
            patterns.append(_unquantized(replace(each, ops=ops)))
    covered = {op for each in patterns for op in each.ops}

    @pattern(f"{dialect}.*", name=NO_LOWERING)
    def no_lowering(op: Node, b: Builder) -> Decline | None:
        """Says why an op that no pattern knows is still there."""
        if op.op in covered:
            return None
        return Decline(_QUANTIZED if is_quantized(op) else f"no pattern lowers {op.op}; you can write one")

    return [*patterns, no_lowering]


def _unquantized(lowering: Pattern) -> Pattern:
    @wraps(lowering.function)
    def guarded(op: Node, b: Builder) -> Outcome:
        return Decline(_QUANTIZED) if is_quantized(op) else lowering(op, b)

    return replace(lowering, function=guarded)
