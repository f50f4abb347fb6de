"""Propagates the arguments' shapes through a dynamic program. XLA compiles only static or bounded shapes."""

from __future__ import annotations

from dataclasses import replace

from hlo_viz import jaxlib_api, ops, worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo, mlir
from hlo_viz.formats.mlir.identity import carry_over, pair_by_tags
from hlo_viz.formats.mlir.names import MlirNames
from hlo_viz.formats.mlir.native import print_generic
from hlo_viz.formats.mlir.reader import read_printed
from hlo_viz.ir.edits import expand, namer, with_main
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, leaves
from hlo_viz.ops.definition import Trait
from hlo_viz.xla.prepare.entry import as_main, flat_entry
from hlo_viz.xla.prepare.logical import logical
from hlo_viz.xla.runtime import xla_errors

_TO_STABLEHLO = "builtin.module(hlo-legalize-to-stablehlo, func.func(shape-legalize-to-stablehlo))"


def needs_refining(program: Program) -> bool:
    return any(
        instr.dialect in ("shape", "tensor") or ops.has(instr, Trait.TAKES_SHAPE) or _is_unbounded(instr)
        for instr in program.instrs.values()
    )


def refine(program: Program) -> Program:
    """Makes static every shape that follows from the shapes of the parameters, which must be static already."""
    program = _with_matching_calls(as_main(program))
    refined, tags = read_printed(worker.call(_refine, mlir.write_generic(program)), "main")
    refined = carry_over(program, refined, pair_by_tags(program, refined, tags), MlirNames(program.instrs))
    for instr in refined.instrs.values():
        if _is_unbounded(instr):
            raise HloVizError(
                f"the shape of {instr.name} ({instr.op}, {instr.type}) does not follow from the arguments' shapes, "
                "and XLA needs every shape before it runs. Make what decides it a constant, or give it a bound"
            )
    return refined


def with_open_parameters(program: Program) -> Program:
    """The program with flat parameters that have no bounds. HLO is converted to MLIR, where shapes can be refined."""
    if program.syntax == "hlo":
        program = mlir.read(worker.call(_import_hlo, hlo.write_for_xla(logical(program))), entry="main")
    main = flat_entry(program)

    def opened(instr: Instr) -> Instr:
        if instr.op != "argument" or not isinstance(instr.type, Tensor):
            return instr
        return instr._replace(types=(replace(instr.type, bounds=()),))

    return with_main(program, replace(main, instrs=tuple(map(opened, main.instrs))))


def _is_unbounded(instr: Instr) -> bool:
    return any(isinstance(leaf, Tensor) and leaf.max_shape is None for type_ in instr.types for leaf in leaves(type_))


def _with_matching_calls(program: Program) -> Program:
    """Casts each call's operands to the callee's types. Unlike StableHLO's ops, `func.call` needs an exact match."""
    fresh = namer(program)

    def rule(instr: Instr) -> list[Instr]:
        if instr.op != "func.call":
            return [instr]
        declared = [program.instr(name).type for name in program.bodies[instr.bodies[0]].params]
        casts, operands = [], list(instr.operands)
        for index, (operand, type_) in enumerate(zip(instr.operands, declared)):
            if program.type_of(operand) != type_:
                casts.append(Instr("mlir", fresh("cast"), "stablehlo.convert", (operand,), (type_,)))
                operands[index] = Ref(casts[-1].name)
        return [*casts, instr._replace(operands=tuple(operands))]

    return expand(program, rule)


def _refine(text: str) -> str:
    from jax.extend.mlir import refine_polymorphic_shapes
    from jaxlib.mlir import ir, passmanager

    with xla_errors("give these arguments' shapes to"), jaxlib_api.mlir_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(_TO_STABLEHLO).run(module.operation)
        legal = print_generic(module).encode()
        refined = refine_polymorphic_shapes(legal, validate_static_shapes=False, enable_shardy=True)
        return print_generic(ir.Module.parse(refined))


def _import_hlo(text: str) -> str:
    from jaxlib.mlir import ir

    with xla_errors("read"):
        return print_generic(ir.Module.parse(jaxlib_api.hlo_to_stablehlo(text), jaxlib_api.mlir_context()))
