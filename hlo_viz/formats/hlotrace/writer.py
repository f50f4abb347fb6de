"""Saves a trace."""

from __future__ import annotations

import base64
import gzip
import json
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.formats import source
from hlo_viz.formats.hlotrace import schema
from hlo_viz.ir.call import Placement
from hlo_viz.ir.program import Body, Instr, Program, Source
from hlo_viz.ir.records import Compilation, Progress, RewriteRecord, StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ir.types import Opaque, Tensor, Tuple, Type, element_name

_COMPRESSION = 4  # Level 9 takes five times as long, to save a tenth.


def save(
    record: TraceRecord,
    path: str | Path,
    *,
    full_source: bool = False,
    arguments: bool = False,
    progress: Progress | None = None,
) -> None:
    """Writes `path` whole or not at all. Argument values, and source that no node points at, go in only if asked."""
    path = Path(path).expanduser()
    saved_arguments = _arguments(record) if arguments else None
    try:
        # A folder rather than a file, since a temporary file would be readable by its owner alone.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".hlotrace-") as folder:
            document = _document(record, full_source, progress) | {"arguments": saved_arguments}
            text = json.dumps(document, separators=(",", ":"), default=str)
            draft = Path(folder, "trace")
            draft.write_bytes(
                b"%b%d\n%b" % (schema.MAGIC, schema.VERSION, gzip.compress(text.encode(), _COMPRESSION, mtime=0))
            )
            draft.replace(path)
    except OSError as error:
        raise HloVizError(
            f"cannot save to {path}: {error.strerror}; name a file in a folder that you can write to"
        ) from None


def _document(record: TraceRecord, full_source: bool, progress: Progress | None) -> dict[str, Any]:
    tables = _Tables()
    initial, steps = tables.snapshot(record.initial), []
    for done, step in enumerate(record.steps):
        if progress:
            progress(done, len(record.steps), f"saving {step.name}")
        steps.append(tables.step(step))
    lines = source.lines_to_share(record, tables.sources, full_source=full_source)
    return {
        "name": record.name,
        "initial": initial,
        "steps": steps,
        "backend": record.backend,
        "notes": record.notes,
        "jaxlib": version("jaxlib"),
        "source_lines": {file: list(numbered.items()) for file, numbered in lines.items()},
        "placement": _placement(record.call.placement if record.call else None),
        **tables.rows,
    }


class _Tables:
    """Each method adds a thing to its table, unless an equal one is there, and gives its position."""

    def __init__(self) -> None:
        self.rows: dict[str, list[Any]] = {table: [] for table in schema.TABLES}
        self.sources: set[Source] = set()
        self._positions: dict[str, dict[Hashable, int]] = {table: {} for table in schema.TABLES}
        self._bodies: WeakKeyDictionary[Body, int] = WeakKeyDictionary()
        self._instrs: dict[int, int] = {}
        self._keep_ids_valid: list[Instr] = []

    def step(self, step: StepRecord) -> Sequence[Any]:
        rewrites = None if step.rewrites is None else [self._rewrite(rewrite) for rewrite in step.rewrites]
        declined = [(each.name, each.node, each.reason) for each in step.declined]
        compilation = self._compilation(step.compilation) if step.compilation else None
        return (
            step.name,
            self.snapshot(step.after),
            step.origin,
            step.pipeline,
            rewrites,
            declined,
            compilation,
            step.reference,
        )

    def snapshot(self, snapshot: Snapshot) -> int:
        known = self._positions["snapshots"].get(snapshot)
        return self._add("snapshots", self._program(snapshot.program), key=snapshot) if known is None else known

    def _rewrite(self, rewrite: RewriteRecord) -> Sequence[Any]:
        return (
            rewrite.name, self.snapshot(rewrite.before), self.snapshot(rewrite.after), rewrite.removed, rewrite.added,
            rewrite.changed, dict(rewrite.replaced), rewrite.origin, rewrite.summary,
            self._add("patterns", (rewrite.doc, rewrite.code)),
        )  # fmt: skip

    def _compilation(self, compilation: Compilation) -> int:
        row = (self.snapshot(compilation.start), compilation.backend, compilation.disable, dict(compilation.options))
        return self._add("compilations", row, key=compilation)

    def _program(self, program: Program) -> int:
        bodies = _runs([self._body(body) for body in program.bodies.values()])
        attrs, preamble = self._attrs(program.attrs), self._add("preambles", program.preamble)
        return self._add("programs", (program.name, program.syntax, bodies, program.entry, attrs, preamble))

    def _body(self, body: Body) -> int:
        position = self._bodies.get(body)
        if position is None:
            known = self._instrs
            instrs = [known[key] if (key := id(instr)) in known else self._instr(instr) for instr in body.instrs]
            row = (body.name, _runs(instrs), body.params, body.root, body.kind, self._attrs(body.attrs))
            position = self._bodies[body] = self._add("bodies", row)
        return position

    def _instr(self, instr: Instr) -> int:
        if instr.source:
            self.sources.add(instr.source)
        operands, results = zip(*instr.operands) if instr.operands else ((), ())
        types = tuple([self._type(type_) for type_ in instr.types])
        origin = self._add("origins", (instr.source, instr.scope, instr.metadata))
        results = results if any(results) else ()
        row = (instr.name, instr.op, operands, results, types, self._attrs(instr.attrs), instr.bodies, origin)
        self._keep_ids_valid.append(instr)
        position = self._instrs[id(instr)] = self._add("instrs", row)
        return position

    def _type(self, type_: Type) -> int:
        known = self._positions["types"].get(type_)
        return self._add("types", self._type_row(type_), key=type_) if known is None else known

    def _type_row(self, type_: Type) -> Sequence[Any]:
        if isinstance(type_, Tensor):
            return "tensor", type_.dtype, type_.shape, type_.bounds, type_.layout
        if isinstance(type_, Tuple):
            return "tuple", [self._type(element) for element in type_.elements]
        return ("opaque", type_.text) if isinstance(type_, Opaque) else ("token",)

    def _attrs(self, attrs: Mapping[str, str]) -> int:
        return self._add("attrs", dict(attrs), key=tuple(attrs.items()))

    def _add(self, table: str, row: Any, *, key: Hashable = None) -> int:
        rows = self.rows[table]
        position = self._positions[table].setdefault(row if key is None else key, len(rows))
        if position == len(rows):
            rows.append(row)
        return position


def _runs(positions: Sequence[int]) -> tuple[int, ...]:
    runs: list[int] = []
    expected = -1
    for position in positions:
        if position == expected:
            runs[-1] += 1
        else:
            runs += (position, 1)
        expected = position + 1
    return tuple(runs)


def _arguments(record: TraceRecord) -> list[Sequence[Any]]:
    if record.call is None or record.call.arguments is None:
        raise HloVizError("this trace has no argument values to save; only `trace`, given arrays, records them")
    arrays = map(np.asarray, record.call.arguments)
    return [(element_name(array.dtype), array.shape, base64.b64encode(array.tobytes()).decode()) for array in arrays]


def _placement(placement: Placement | None) -> Sequence[Any] | None:
    if placement is None:
        return None
    sides = (placement.inputs, placement.outputs)
    return [None if tilings is None else [tiling.tiles for tiling in tilings] for tilings in sides]
