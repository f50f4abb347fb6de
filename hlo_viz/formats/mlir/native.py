"""Uses jaxlib's own MLIR: reads JAX's modules, and verifies, reprints and runs passes in the worker."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from hlo_viz import jaxlib_api, worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats.mlir.identity import carry_over, pair_by_structure, pair_by_tags
from hlo_viz.formats.mlir.names import MlirNames
from hlo_viz.formats.mlir.reader import read_printed
from hlo_viz.formats.mlir.scanner import describe
from hlo_viz.formats.mlir.writer import write_generic
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.syntax.mlir_lexis import STRING, split, unquote
from hlo_viz.ir.types import Tensor

_TAG = re.compile(rf"fused<({STRING})>")
_OWN_LINE = re.compile(r'loc\("-":(\d+):')


class _Diagnostic(HloVizError):
    """An error that MLIR reported."""

    node = ""
    """The name of the instruction that it is about, if that is known."""


def from_module(module: Any) -> Program:
    """Converts a jaxlib module. Each instruction is named after its op, and located at the user's own source line."""
    return read_printed(print_generic(module))[0]


def print_generic(module: Any) -> str:
    text: str = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True, assume_verified=True)
    return text


def verify(program: Program) -> None:
    """Raises if MLIR's verifier rejects the program."""
    _run_in_worker(program, "")


def reprint(program: Program) -> Program:
    """The program as jaxlib prints it in generic form, so that no op is left as unparsed text."""
    return _as_successor(program, *read_printed(_run_in_worker(program, "")[0], program.entry))


def run_passes(program: Program, pipeline: str) -> Program:
    """Runs a pipeline of jaxlib's passes, such as `canonicalize,cse`. Returns `program` itself if nothing changes."""
    # A private entry would be dead code to symbol-dce and inline.
    visible = replace(program.main, attrs={k: v for k, v in program.main.attrs.items() if k != "sym_visibility"})
    start, end = _run_in_worker(replace(program, bodies={**program.bodies, program.entry: visible}), pipeline)
    if start == end:
        return program
    # MLIR normalises attributes and fills in defaults, so its output is compared with its own print of the input.
    before = _as_successor(program, *read_printed(start, program.entry))
    after = _as_successor(before, *read_printed(end, program.entry))

    def restore(instr: Instr) -> Instr:
        printed, original = before.instrs.get(instr.name), program.instrs.get(instr.name)
        if printed is None or original is None or instr.attrs != printed.attrs:
            return instr
        return original if instr is printed else instr._replace(attrs=original.attrs)

    bodies = {}
    for name, body in after.bodies.items():
        printed, original = before.bodies.get(name), program.bodies.get(name)
        attrs = original.attrs if original and printed and body.attrs == printed.attrs else body.attrs
        unchanged = original and body is printed
        bodies[name] = (
            original if original and unchanged else replace(body, instrs=tuple(map(restore, body.instrs)), attrs=attrs)
        )
    if bodies == program.bodies and (after.attrs, after.preamble) == (before.attrs, before.preamble):
        return program
    attrs = program.attrs if after.attrs == before.attrs else after.attrs
    preamble = program.preamble if after.preamble == before.preamble else after.preamble
    return replace(after, bodies=bodies, attrs=attrs, preamble=preamble)


def _as_successor(before: Program, after: Program, tags: dict[str, str]) -> Program:
    """`after`, with each instruction named as its counterpart in `before` is."""
    pairs = pair_by_structure(before, after, pair_by_tags(before, after, tags), loosely=False)
    return carry_over(before, after, pairs, MlirNames(before.instrs))


def _run_in_worker(program: Program, pipeline: str) -> tuple[str, str]:
    try:
        return worker.call(_run, write_generic(program), pipeline)
    except worker.Aborted as error:
        raise HloVizError(f"MLIR crashed on this module{pipeline and f' in {pipeline}'}: {error}") from None
    except _Diagnostic as error:
        message, instr = str(error), program.instrs.get(error.node)
        if instr:
            message += f", at %{instr.name}" + (f" ({describe(instr.source)})" if instr.source else "")
            types = [*instr.types, *map(program.type_of, instr.operands)]
            if any(isinstance(type_, Tensor) and type_.shape is None for type_ in types):
                message += ". StableHLO has no unranked types: give the function's arguments a rank first"
        raise HloVizError(message) from None


def _run(text: str, pipeline: str) -> tuple[str, str]:
    """Runs in the worker. Returns the module's generic text before and after the pipeline."""
    from jaxlib.mlir import ir

    with jaxlib_api.mlir_context() as context:
        jaxlib_api.enable_inlining(context)
        doing = "MLIR rejects the module"
        try:
            module = ir.Module.parse(text)
            start = print_generic(module)
            doing = f"{pipeline} failed"
            for name in split(pipeline):
                _pass_manager(name).run(module.operation)
        except ir.MLIRError as error:
            first = next(iter(error.error_diagnostics), None)
            diagnostic = _Diagnostic(f"{doing}: {(first or error).message[:600]}")
            diagnostic.node = _node_at(str(first.location), text) if first else ""
            raise diagnostic from None
        return start, print_generic(module) if pipeline else start


def _pass_manager(name: str) -> Any:
    from jaxlib.mlir import passmanager

    causes = []
    # MLIR cannot be asked whether a pass runs on modules or on functions, so both are tried.
    for nest in ("builtin.module({})", "builtin.module(func.func({}))"):
        try:
            return passmanager.PassManager.parse(name if name.startswith("builtin.module(") else nest.format(name))
        except ValueError as error:
            causes.append(re.sub(r"^.*?error: ", "", str(error)).splitlines()[0])
    raise HloVizError(
        f"jaxlib cannot run the pass {name!r}: {causes[0]}. It has canonicalize, cse, inline, sccp, symbol-dce, "
        "chlo-legalize-to-stablehlo and stablehlo-refine-shapes, among others"
    )


def _node_at(location: str, text: str) -> str:
    """The name of the instruction at a diagnostic's location. For a parse error, the location is a line of `text`."""
    if own := _OWN_LINE.match(location):
        location = "".join(text.split("\n")[int(own[1]) - 1 :][:1])
    tag = _TAG.search(location)
    return unquote(tag[1]) if tag else ""
