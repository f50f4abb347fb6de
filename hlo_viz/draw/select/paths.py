"""Finds the paths along which one node's value reaches another, through calls, tuples, loops and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hlo_viz.draw.scene import Edge, Scene
from hlo_viz.draw.select.expansion import Expansion
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ops import opcode
from hlo_viz.ops.flow import ELEMENT, element_index, is_plain_call

_MAX_PATH_NODES = 80
_MAX_VALUES = 1_000_000
"""A function's values are followed once for each call of it, and nested calls multiply."""


class FoundPaths(NamedTuple):
    names: list[str]
    """The nodes on the paths, those of the shortest paths first."""
    left_out: int
    entries: list[tuple[str, str]]
    """Where a path enters a loop or a branch: the value that is passed in, and the parameter that takes it."""


class _Reached(NamedTuple):
    name: str
    part: tuple[int, ...] = ()
    """Which of the node's results, and which element of a tuple. It is empty for the whole."""
    callers: tuple[str, ...] = ()
    """The instructions whose bodies were entered on the way here, outermost first."""


def between(program: Program, first: str, second: str) -> FoundPaths:
    """The paths from either node to the other."""
    for start, end in (first, second), (second, first):
        if found := _from(program, start, end):
            return found
    raise HloVizError(f"no value flows between {first} and {second}")


def _from(program: Program, start: str, end: str) -> FoundPaths | None:
    readers: dict[_Reached, list[_Reached]] = defaultdict(list)

    def upstream(value: _Reached) -> list[_Reached]:
        if len(readers) > _MAX_VALUES:
            raise HloVizError(f"{end} depends on too many values to follow; choose a node nearer to the inputs")
        sources = [] if value.name == start else list(_sources(program, value))
        for source in sources:
            readers[source].append(value)
        return sources

    to_end = _distances([_Reached(end)], upstream)
    if not (starts := [value for value in to_end if value.name == start]):
        return None
    from_start = _distances(starts, lambda value: () if value.name == end else readers[value])
    values = sorted(from_start, key=lambda value: (value.name != end, from_start[value] + to_end[value]))
    steps = dict.fromkeys((value.name, reader.name) for value in values for reader in readers[value])
    entries = [(tail, host, head) for tail, head in steps for host in _entered(program, tail, head)]
    # A body is opened at the first of its callers that is named, so each caller precedes the nodes in it.
    hosts = {head: host.name for _, host, head in reversed(entries)}
    wanted = (name for value in values for name in (*value.callers, hosts.get(value.name), value.name))
    names = list(dict.fromkeys(filter(None, wanted)))
    dashed = [(tail, head) for tail, host, head in entries if not is_plain_call(program, host)]
    return FoundPaths(names[:_MAX_PATH_NODES], max(0, len(names) - _MAX_PATH_NODES), dashed)


def with_entries(scene: Scene, expansion: Expansion, entries: Sequence[tuple[str, str]]) -> Scene:
    """Adds a dashed arrow wherever a path enters a loop or a branch."""
    (panel,) = scene.panels
    drawn = {card.name for card in panel.cards}
    ends = dict.fromkeys((expansion.source_of(Ref(tail)).name, head) for tail, head in entries)
    edges = [Edge(tail, head, dashed=True) for tail, head in ends if tail in drawn and head in drawn]
    return replace(scene, panels=(replace(panel, edges=(*panel.edges, *edges)),))


def _entered(program: Program, tail: str, head: str) -> list[Instr]:
    """The instructions that pass `tail` into the body of which `head` is a parameter."""
    is_parameter = opcode(program.instr(head)) == "parameter"
    hosts = map(program.instr, program.callers.get(program.body_of[head], ()) if is_parameter else ())
    return [host for host in hosts if any(ref.name == tail for ref in host.operands)]


def _distances(starts: Sequence[_Reached], onward: Callable[[_Reached], Iterable[_Reached]]) -> dict[_Reached, int]:
    distances, queue = dict.fromkeys(starts, 0), list(starts)
    for value in queue:
        for other in onward(value):
            if other not in distances:
                distances[other] = distances[value] + 1
                queue.append(other)
    return distances


def _sources(program: Program, value: _Reached) -> Iterator[_Reached]:
    """The values that one value is computed from."""
    instr, body = program.instr(value.name), program.bodies[program.body_of[value.name]]
    code, index, callers = opcode(instr), value.part, value.callers
    if code == "parameter" and value.name in body.params:
        hosts = callers[-1:] or program.callers.get(body.name, ())
        for host in map(program.instr, hosts):
            yield from _passed_in(program, host, body, body.params.index(value.name), value)
        return
    bodies = [program.bodies[name] for name in instr.bodies]
    inside = (*callers, value.name) if value.name not in callers else ()
    if is_plain_call(program, instr):
        yield from _returned(bodies[0], instr, index, inside)
    elif _is_loop(instr):
        yield from _returned(bodies[1], instr, index, inside)
        yield from _returned(bodies[0], instr, (), inside)
        yield from _operands(program, instr, index, callers)
    elif code == "conditional":
        yield from (each for branch in bodies for each in _returned(branch, instr, index, inside))
        yield from (_read(program, ref, (), callers) for ref in instr.operands[:1])
    elif code == ELEMENT:
        yield from (_read(program, ref, (element_index(instr), *index), callers) for ref in instr.operands)
    elif code in ("tuple", "return") and index and 0 <= index[0] < len(instr.operands):
        yield _read(program, instr.operands[index[0]], index[1:], callers)
    elif code in ("opt-barrier", "copy"):
        yield from _operands(program, instr, index, callers)
    else:
        yield from (_read(program, ref, (), callers) for ref in instr.operands)
        yield from (each for inner in bodies for each in _returned(inner, instr, (), inside))


def _is_loop(instr: Instr) -> bool:
    return "while" in opcode(instr).lower() and len(instr.bodies) == 2


def _read(program: Program, ref: Ref, index: tuple[int, ...], callers: tuple[str, ...]) -> _Reached:
    """An operand. A region may read a value from around it, which leaves the instructions that own the region."""
    while callers and program.body_of[ref.name] not in program.instr(callers[-1]).bodies:
        callers = callers[:-1]
    return _Reached(ref.name, (ref.result, *index) if len(program.instr(ref.name).types) > 1 else index, callers)


def _operands(program: Program, instr: Instr, index: tuple[int, ...], callers: tuple[str, ...]) -> list[_Reached]:
    """The part of the operands that matches a part of the results, for an op whose results are like its operands."""
    if len(instr.operands) > 1 and index and 0 <= index[0] < len(instr.operands):
        return [_read(program, instr.operands[index[0]], index[1:], callers)]
    return [_read(program, ref, index if len(instr.operands) == 1 else (), callers) for ref in instr.operands]


def _returned(body: Body, host: Instr, index: tuple[int, ...], callers: tuple[str, ...]) -> list[_Reached]:
    if index and body.kind != "computation" and len(host.types) == 1:
        index = (0, *index)  # MLIR's terminator lists even a single result.
    return [_Reached(body.root, index, callers)] if body.root else []


def _passed_in(program: Program, host: Instr, body: Body, place: int, value: _Reached) -> Iterator[_Reached]:
    """What one caller passes to a parameter. A loop passes its own operand, and then what the last turn returned."""
    outside = value.callers[:-1]
    if opcode(host) == "conditional":
        given = host.operands[1 + host.bodies.index(body.name) :][:1]
        yield from (_read(program, ref, value.part, outside) for ref in given)
    elif (is_plain_call(program, host) or _is_loop(host)) and place < len(host.operands):
        yield _read(program, host.operands[place], value.part, outside)
        if _is_loop(host) and (turn := program.bodies[host.bodies[1]]).root:
            yield _Reached(turn.root, value.part if turn.kind == "computation" else (place, *value.part), value.callers)
    else:
        yield from (_read(program, ref, (), outside) for ref in host.operands)
