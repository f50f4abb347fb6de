"""Asks jaxlib about a StableHLO or CHLO op that we have no typing rule for."""

from __future__ import annotations

from hlo_viz.errors import HloVizError, InvalidRewrite
from hlo_viz.formats import mlir
from hlo_viz.ir import dialects
from hlo_viz.ir.dialects import Support
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tensor


def verify_op(op: Node) -> None:
    """Verifies the op alone, in a function of its operands, so that the rest of the module cannot be at fault."""
    types = [*op.instr.types, *(operand.type for operand in op.operands)]
    unranked = any(isinstance(type_, Tensor) and type_.shape is None for type_ in types)
    if op.syntax == "hlo" or dialects.support_for(op.op) < Support.NATIVE or op.instr.bodies or unranked:
        return
    params = [
        Instr("mlir", f"arg{number}", "argument", (), (operand.type,)) for number, operand in enumerate(op.operands)
    ]
    alone = op.instr._replace(name="new", operands=tuple(Ref(param.name) for param in params))
    instrs = (*params, alone, Instr("mlir", "return", "func.return", (), ()))
    main = Body("main", instrs, tuple(param.name for param in params), "return", "function")
    try:
        mlir.verify(Program("op", "mlir", {"main": main}, "main"))
    except HloVizError as error:
        raise InvalidRewrite(f"{op.op}: {error}") from None
