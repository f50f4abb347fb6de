"""MLIR text as users bring it: one module, or a test file of many functions and `// -----` splits, or a log."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hlo_viz.errors import HloVizError
from hlo_viz.formats.choice import resolve
from hlo_viz.formats.mlir import logs
from hlo_viz.formats.mlir.assemble import assemble
from hlo_viz.formats.mlir.native import reprint
from hlo_viz.formats.mlir.outline import Module, outline
from hlo_viz.formats.mlir.reader import Reader
from hlo_viz.formats.mlir.scanner import PASTED, Scanner, TextError
from hlo_viz.ir.dialects import Support, support_for
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import TraceRecord, trace_of

_SPLIT = re.compile(r"^[ \t]*// ?-----+[ \t]*$", re.MULTILINE)
_SIGNS = re.compile(
    r"""^[ \t]*(?:(?:\w+\.)?func[ ](?:\w+[ ])*@|(?:builtin\.)?module[ ]*(?:@|attributes\b|\{)"""
    r"""|"(?:builtin\.module|func\.func|module)"\(|%[\w$.\-]+(?::\d+)?[ ]=[ ]"?[a-z_]+\.[A-Za-z_])""",
    re.MULTILINE,
)
_HLO_HEADER = re.compile(r"^[ \t]*(?:HloModule|ENTRY) ", re.MULTILINE)

_LONGEST_SOURCE_LINE = 400


class _Entry(NamedTuple):
    module: Module
    function: str


def is_mlir(text: str) -> bool:
    sign = _SIGNS.search(text)
    return logs.is_log(text) if sign is None else not _HLO_HEADER.search(text, 0, sign.start())


def entries(text: str) -> list[str]:
    """The functions that the text defines. The second of one name is `name#2`."""
    return logs.entries(text) if logs.is_log(text) else list(_index(text, PASTED)[0])


def read(text: str, *, entry: str | None = None) -> Program:
    return load(text, entry).final.program


def load(text: str, entry: str | None = None, *, file: str = PASTED) -> TraceRecord:
    """With `entry`, that function and those that it calls; without, the whole of the first module."""
    if logs.is_log(text):
        return logs.load(text, entry, file)
    index, errors = _index(text, file)
    notes = [f"A part of the file could not be read: {error}" for error in errors]
    name = _default(index) if entry is None else resolve(entry.removeprefix("@"), index)
    module, function = index[name]
    program, remarks = _read(module, function, whole=entry is None)
    if entry is None and len(index) > 1 and (name != "main" or any(e.module is not module for e in index.values())):
        notes.insert(0, f"The entry is {name}, of {len(index):,} functions. Choose another with entry=.")
    return replace(
        trace_of(program),
        notes=(*notes, *remarks),
        entries=tuple(index),
        entry=name,
        reopen=partial(load, text, file=file),
        source_lines=None if module.scanner.has_positions else {file: _lines_of(program, text)},
    )


def _index(text: str, file: str) -> tuple[dict[str, _Entry], list[TextError]]:
    index, errors, seen, line = {}, [], Counter[str](), 1
    for part in _SPLIT.split(text):
        try:
            modules = outline(Scanner(part, file, line))
        except TextError as error:
            errors.append(error)
            modules = []
        line += part.count("\n")
        for module in modules:
            for name in (function.name for function in module.functions.values() if function.is_defined):
                seen[name] += 1
                index[name if seen[name] == 1 else f"{name}#{seen[name]}"] = _Entry(module, name)
    if not index:
        raise errors[0] if errors else HloVizError("the MLIR text defines no function; put the ops in a func.func")
    return index, errors


def _default(index: dict[str, _Entry]) -> str:
    first = next(iter(index.values())).module
    wanted = first.default_entry()
    return next(name for name, entry in index.items() if entry.module is first and entry.function == wanted)


def _read(module: Module, entry: str, whole: bool) -> tuple[Program, list[str]]:
    reader = Reader(module.functions)
    reader.read_function(module, module.functions[entry])
    # Names go to whoever asks first. In the text's own order they come out as `from_module` gives them.
    for function in module.functions.values() if whole else ():
        if function.name != entry:
            with suppress(TextError):
                reader.read_function(module, function)
    kept = _read_reachable(reader, module, entry)
    notes = []
    for name in module.functions if whole else ():
        try:
            kept |= set() if name in kept else _read_reachable(reader, module, name)
        except TextError as error:
            notes.append(f"@{name} is left out: {error}")
    if module.passed_over:
        lines = ", ".join(map(str, module.passed_over[:5])) + (", …" if len(module.passed_over) > 5 else "")
        notes.append(f"Lines that are not MLIR were passed over: {lines}.")
    if reader.cut_short or module.is_cut_short:
        inside = reader.cut_short and f", inside @{reader.cut_short}"
        notes.append(f"The text is cut short at line {module.scanner.last_line}{inside}.")
    program = assemble(module, reader, [name for name in module.functions if name in kept], entry)
    return _resolve_doubts(program, reader), notes


def _read_reachable(reader: Reader, module: Module, start: str) -> set[str]:
    pending, seen = [start], {start}
    for name in pending:
        if name not in reader.bodies:
            reader.read_function(module, module.functions[name])
        for instr in reader.bodies[name].instrs:
            pending += [callee for callee in instr.bodies if callee not in seen]
            seen.update(instr.bodies)
    return seen & module.functions.keys()


def _resolve_doubts(program: Program, reader: Reader) -> Program:
    """Has jaxlib read the forms that it knows and we do not. An op of XLA's dialects that it rejects is an error."""
    doubts = [(program.instr(name).op, doubt) for name, doubt in reader.doubts.items() if name in program.instrs]
    rejection = ""
    if doubts and not reader.cut_short and all(support_for(op) >= Support.PARSES for op, _ in doubts):
        try:
            return reprint(program)
        except HloVizError as error:
            rejection = str(error)
    for op, doubt in doubts:
        if doubt.misfit:
            raise doubt.misfit
        if support_for(op) == Support.NATIVE and f"custom op '{op}' is unknown" in rejection:
            cause = f"jaxlib has no op {op}; if it is no typo, print the module in generic form to view it"
            raise reader.scanner.error(cause, doubt.position)
    return program


def _lines_of(program: Program, text: str) -> dict[int, str]:
    lines = text.split("\n")
    numbers = {instr.source.line for instr in program.instrs.values() if instr.source}
    return {number: lines[number - 1][:_LONGEST_SOURCE_LINE] for number in sorted(numbers)}
