"""What ops have in common across dialects, in HLO's words."""

from __future__ import annotations

from functools import cache

from hlo_viz.ir.program import Instr

_CONSTANTS = frozenset(
    {
        "constant", "stablehlo.constant", "mhlo.constant", "chlo.constant", "arith.constant", "tf.Const",
        "tfl.pseudo_const", "tfl.pseudo_qconst", "tosa.const",
    }
)  # fmt: skip

_RENAMED = {
    "argument": "parameter",
    "func.call": "call",
    "func.return": "return",
    **dict.fromkeys(_CONSTANTS, "constant"),
}
_RENAMED_IN_STABLEHLO = {
    "broadcast_in_dim": "broadcast",
    "case": "conditional",
    "composite": "call",
    "dot_general": "dot",
    "if": "conditional",
    "optimization_barrier": "opt-barrier",
}


def is_hlo(instr: Instr) -> bool:
    return "." not in instr.op and instr.op != "argument"


def is_constant(instr: Instr) -> bool:
    return instr.op in _CONSTANTS and "value" in instr.attrs


@cache
def opcode(op: str) -> str:
    """HLO's name for an op: `broadcast` for `stablehlo.broadcast_in_dim`. Ops that HLO lacks keep their own."""
    if op in _RENAMED:
        return _RENAMED[op]
    dialect, _, name = op.partition(".")
    if dialect in ("stablehlo", "mhlo"):
        return _RENAMED_IN_STABLEHLO.get(name, name.replace("_", "-"))
    return op
