"""Puts the functions that a reader has read together as a program."""

from __future__ import annotations

from collections.abc import Iterable

from hlo_viz.errors import HloVizError
from hlo_viz.formats.mlir.outline import Module, outline
from hlo_viz.formats.mlir.reader import Reader
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.ir.program import Body, Program
from hlo_viz.ir.syntax.mlir_lexis import unquote


def assemble(module: Module, reader: Reader, functions: Iterable[str], entry: str) -> Program:
    """The bodies come in the order of `functions`, each function before its regions."""
    bodies: dict[str, Body] = {}
    for function in functions:
        owners = [reader.bodies[function]]
        for body in owners:
            bodies[body.name] = body
            inner = (reader.bodies.get(name) for instr in body.instrs for name in instr.bodies)
            owners += [each for each in inner if each and each.kind == "region"]
    attrs = dict(module.attrs)
    name = unquote(attrs.pop("sym_name", "")) or entry
    return Program(name, "mlir", bodies, entry, attrs, "\n  ".join(module.others))


def read_printed(text: str, entry: str | None = None) -> tuple[Program, dict[str, str]]:
    """A module that jaxlib printed in generic form, and the name that each instruction's location gives it."""
    modules = outline(Scanner(text))
    if not modules:
        raise HloVizError("the module defines no function")
    module = modules[0]
    entry = entry if entry and entry in module.functions else module.default_entry()
    reader = Reader(module.functions, printed=True)
    for function in sorted(module.functions.values(), key=lambda function: function.name != entry):
        reader.read_function(module, function)
    return assemble(module, reader, module.functions, entry), reader.tags
