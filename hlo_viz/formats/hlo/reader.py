"""Reads a module of HLO text. Unlike XLA's parser it never aborts, invents no constants, and accepts any op."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from weakref import WeakValueDictionary

from hlo_viz import jaxlib_api, worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats.hlo import computation, frames
from hlo_viz.formats.hlo.computation import ParsedBody, skip
from hlo_viz.formats.hlo.grammar import HEADER, Malformed, Shorthand, read_attributes
from hlo_viz.formats.hlo.instruction import Instructions
from hlo_viz.formats.hlo.writer import CUT_SHORT
from hlo_viz.ir.edits import renamed
from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import Body, Program, Source
from hlo_viz.prose import listed

# Dropping the cache only makes reading slower. This limit keeps its memory to about a gigabyte, for a dump of any
# length.
_MAX_INSTRUCTIONS = 1_000_000
_MAX_NUMBERINGS = 4

Fingerprint = tuple[int, int]
"""A text's length and hash. The text itself, as a key, would keep the whole dump in memory."""
_ENTRY = re.compile(r"ENTRY\s")
_ARRAY = re.compile(r"\b\w++\[[\d,<=?]*+\]")
_MAIN = re.compile(r"(?:main|entry)(?:\.\d+)?", re.IGNORECASE)
_PRINTED_TITLE = re.compile(r"%\S+ \(.*\) -> |\S+\.\d+ \{")
_COMMENT_LINE = re.compile(r"^\s*//", re.MULTILINE)
_FRAGMENT = "fragment"


@dataclass(frozen=True)
class Seen:
    """The instructions and computations that were read under one numbering of stack frames."""

    instructions: Instructions = field(default_factory=Instructions)
    bodies: WeakValueDictionary[Fingerprint, Body] = field(default_factory=WeakValueDictionary)


class Cache:
    """What the snapshots of one module share. With it, only what changed is parsed, and programs share the rest."""

    def __init__(self) -> None:
        self._numberings: list[Seen] = []

    def under(self, frames: Mapping[int, Source]) -> Seen:
        """Finds the cache for these stack frames. A pass may renumber frames, which changes what equal lines mean."""
        kept = [seen for seen in self._numberings if len(seen.instructions) < _MAX_INSTRUCTIONS]
        found = next((seen for seen in kept if _agree(seen.instructions.frames, frames)), None) or Seen()
        found.instructions.frames.update(frames)
        self._numberings = [found, *(seen for seen in kept if seen is not found)][:_MAX_NUMBERINGS]
        return found


def _agree(known: Mapping[int, Source], frames: Mapping[int, Source]) -> bool:
    return bool(known) == bool(frames) and all(known.get(frame, source) == source for frame, source in frames.items())


def read(text: str, *, cache: Cache | None = None) -> Program:
    return read_with_notes(text, cache=cache)[0]


def read_with_notes(text: str, *, cache: Cache | None = None, first_line: int = 1) -> tuple[Program, list[str]]:
    """The program, and what the user should know of it. `first_line` is where `text` starts in its file."""
    reader = _ModuleReader(text, cache or Cache(), first_line)
    try:
        return reader.read(), reader.notes
    except Shorthand as error:
        try:
            return _ModuleReader(worker.call(jaxlib_api.reprint_hlo, text), cache or Cache(), first_line).read(), []
        except HloVizError as refusal:
            raise HloVizError(f"{reader.located(error)}\nXLA cannot read it either: {refusal!s:.500}") from None
    except Malformed as error:
        raise HloVizError(reader.located(error)) from None


class _ModuleReader:
    def __init__(self, text: str, cache: Cache, first_line: int) -> None:
        self.text = text
        self.cache = cache
        self.first_line = first_line
        self.notes: list[str] = []
        self.bodies: dict[str, Body] = {}
        self.starts: dict[str, int] = {}
        self.callees: dict[str, Sequence[str]] = {}
        self.entry = ""
        self.is_cut_short = False
        self.free_form_until = 0

    def read(self) -> Program:
        text = self.text
        position = skip(text, 0)
        header = HEADER.match(text, position)
        attrs, position = read_attributes(text, header.end()) if header else ({}, position)
        tables = frames.TABLES.match(text, skip(text, position))
        preamble = tables[0] if tables else ""
        self.seen = self.cache.under(frames.read_tables(preamble))
        position = skip(text, tables.end() if tables else position)
        if not header and computation.ASSIGNMENT.match(text, position):
            self._read_loose_instructions(position)
        else:
            self._read_computations(position)
        if not self.bodies:
            raise Malformed("the text ends before its first instruction; the file may be cut short", len(text.rstrip()))
        self._check_calls(is_fragment=not header)
        entry = self.entry or next(reversed(self.bodies))
        if self.is_cut_short or (header and not self.entry and self._is_helper(entry, header[1], attrs, preamble)):
            attrs[CUT_SHORT] = str(self._line(len(text.rstrip())))
            self.notes.append(self._cut_short_note(attrs[CUT_SHORT]))
        elif header and not self.entry and not _MAIN.fullmatch(entry):
            self.notes.append(f"No computation is marked ENTRY, so the last one, `{entry}`, is taken for it.")
        return _with_unique_names(Program(header[1] if header else entry, "hlo", self.bodies, entry, attrs, preamble))

    def located(self, error: Malformed) -> str:
        position = error.position or 0
        line = self.text[self.text.rfind("\n", 0, position) + 1 :][:400].partition("\n")[0].strip()
        return f"line {self._line(position)}: {error}\n    {line[:160]}{'…' if len(line) > 160 else ''}"

    def _read_computations(self, position: int) -> None:
        while position < len(self.text):
            end = self._read_printed(position) or self._read_free_form(position)
            position = skip(self.text, end)

    def _read_printed(self, start: int) -> int | None:
        """Where the computation ends, if it is laid out as XLA prints it."""
        if start < self.free_form_until:
            return None
        brace = self.text.find("\n}", start)
        self.free_form_until = len(self.text) if brace < 0 else brace
        if brace < 0:
            return None
        attrs, end = read_attributes(self.text, brace + 2)
        whole = self.text[start:end]
        key = (len(whole), hash(whole))
        body = self.seen.bodies.get(key)
        if body is None:
            parsed = computation.read_printed(whole[: brace - start], self.seen.instructions)
            if parsed is None:
                return None
            try:
                body = computation.checked(parsed, attrs)
            except Malformed:
                return None  # The free-form reader will find the same error, and knows its line.
            self.seen.bodies[key] = body
        self._add(body, start)
        return end

    def _read_free_form(self, start: int) -> int:
        parsed = computation.read_free_form(self.text, start, self.seen.instructions)
        if parsed is None or parsed.end is None:
            self.is_cut_short = True
            if parsed and parsed.instrs:
                self._add(computation.checked(parsed, {}, is_whole=False), start)
            return len(self.text)
        attrs, end = read_attributes(self.text, parsed.end)
        self._add(computation.checked(parsed, attrs), start)
        return end

    def _read_loose_instructions(self, start: int) -> None:
        text = f"{self.text}\n}}"
        parsed = computation.read_instructions(text, ParsedBody(_FRAGMENT, start), start, self.seen.instructions)
        if parsed.end is not None and skip(text, parsed.end) < len(text) - 1:
            raise Malformed("this `}` closes a computation whose first line is missing", parsed.end - 1)
        if missing := computation.add_missing_operands(parsed, text):
            self.notes.append(f"The fragment does not define {_listed(missing)}, shown as parameters.")
        self._add(computation.checked(parsed, {}, is_whole=False), start)

    def _add(self, body: Body, start: int) -> None:
        if body.name in self.bodies:
            first = self._line(self.starts[body.name])
            raise Malformed(f"the computation `{body.name}` is already defined on line {first}", start)
        if _ENTRY.match(self.text, start):
            if self.entry:
                raise Malformed(f"a module has one ENTRY, and `{self.entry}` is this one's", start)
            self.entry = body.name
        self.bodies[body.name], self.starts[body.name], self.callees[body.name] = body, start, body.callees

    def _check_calls(self, *, is_fragment: bool) -> None:
        starts = self.starts
        not_above = [
            (caller, callee)
            for caller, callees in self.callees.items()
            for callee in callees
            if starts.get(callee, len(self.text)) >= starts[caller]
        ]
        if not not_above:
            return
        missing = [(caller, callee) for caller, callee in not_above if callee not in starts]
        if missing and not (is_fragment or self.is_cut_short):
            raise Malformed(f"the computation `{missing[0][1]}` is not defined", self._call_site(*missing[0]))
        try:
            TopologicalSorter(self.callees).prepare()
        except CycleError as error:
            callee, caller = error.args[1][:2]
            cycle = " → ".join(reversed(error.args[1][:8]))
            message = f"computations call each other in a cycle ({cycle}); HLO has no recursion, so use `while`"
            raise Malformed(message, self._call_site(caller, callee)) from None
        for caller in {caller for caller, _ in missing}:
            self.bodies[caller] = computation.without_missing_callees(self.bodies[caller], starts)
        if missing:
            self.notes.append(f"The text calls {_listed([callee for _, callee in missing])}, which it does not hold.")

    def _call_site(self, caller: str, callee: str) -> int:
        call = re.compile(rf"[=,{{]\s*%?({re.escape(callee)})(?![\w.(-])").search(self.text, self.starts[caller])
        return call.start(1) if call else self.starts[caller]

    def _is_helper(self, last: str, module: str, attrs: Mapping[str, str], preamble: str) -> bool:
        """Whether a module with no ENTRY was cut off before its entry, so that its last computation is only a helper.

        People often leave the word out, and XLA then takes the last computation as the entry. XLA itself always prints
        it.
        """
        layout = attrs.get("entry_computation_layout", "")
        if layout and not _has_signature(self.bodies[last], layout):
            return True
        if any(last in callees for callees in self.callees.values()):
            return True
        # XLA prints no comments.
        has_title = _PRINTED_TITLE.match(self.text, self.starts[last]) and not _COMMENT_LINE.search(self.text)
        is_printed = ")->" in layout or preamble or has_title
        return bool(is_printed) and last != module and not _MAIN.fullmatch(last)

    def _cut_short_note(self, line: str) -> str:
        where = f"in `{next(reversed(self.bodies))}`" if self.entry else "before its ENTRY computation"
        note = f"The text is cut short: it ends at line {line}, {where}. What comes before that is shown."
        return note if self.is_cut_short else f"{note} If the text is whole, write ENTRY before its entry."

    def _line(self, position: int) -> int:
        return self.first_line + self.text.count("\n", 0, position)


def _with_unique_names(program: Program) -> Program:
    """Makes the names of instructions unique in the module. HLO asks only that they be unique in their computation.

    The entry's instructions keep their names, and so does the first instruction with any other name. The rest gain a
    number.
    """
    if len(program.instrs) == sum(len(body.instrs) for body in program.bodies.values()):
        return program
    claimed: set[str] = set()
    supply = NameSupply(program.instrs)
    bodies = dict(program.bodies)
    for body in sorted(bodies.values(), key=lambda body: body.name != program.entry):
        new_names = {name: supply.numbered(name) for name in body.by_name if name in claimed}
        claimed.update(body.by_name)
        if new_names:
            bodies[body.name] = renamed(body, new_names)
    return replace(program, bodies=bodies)


def _has_signature(body: Body, layout: str) -> bool:
    signature = ",".join(str(body.by_name[name].type) for name in (*body.params, body.root))
    return _ARRAY.findall(signature) == _ARRAY.findall(layout.replace(" ", ""))


def _listed(names: Sequence[str]) -> str:
    return listed((f"`{name}`" for name in dict.fromkeys(names)), 3)
