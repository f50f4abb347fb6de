"""Chooses the arguments that the viewer runs a program on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.records import Progress, TraceRecord
from hlo_viz.ir.types import Tensor
from hlo_viz.verify import Verdict, inputs, verify
from hlo_viz.widget.timeline import Timeline
from hlo_viz.xla import execute


def verified_again(timeline: Timeline, progress: Progress) -> Verdict:
    """Verifies the trace in the way that gave the result on screen, if there is one."""
    record, verdict = timeline.record, timeline.verdict
    if verdict is None:
        return verify(record, timeline.nan.arguments if timeline.nan else (), progress=progress)
    given = () if verdict.is_made_up else verdict.arguments
    return verify(record, given, tolerance=verdict.tolerance, every=verdict.every, progress=progress)


def with_arguments(timeline: Timeline, arguments: Sequence[Any]) -> Timeline:
    """A timeline whose program runs on these arguments. What was found with other arguments is dropped."""
    record = timeline.record
    flat = execute.bind(record.initial.program, arguments, record.call)
    call = replace(record.call or TracedCall(), arguments=flat, lacks_weights=False)
    return Timeline(replace(record, call=call), facts=timeline.facts, census=timeline.census)


def form(record: TraceRecord) -> list[dict[str, Any]]:
    """The JSON for a form that asks for the shapes that the program leaves open. It is empty if none is needed."""
    try:
        types = execute.signature(record.initial.program)
    except HloVizError:
        return []
    if all(each.shape is not None for each in types):
        return []
    given = record.call.arguments if record.call else None
    shapes = [array.shape for array in given] if given else [(2, 3) if t.shape is None else t.shape for t in types]
    return [
        {"type": str(type_), "shape": ", ".join(str(3 if size is None else size) for size in shape)}
        for type_, shape in zip(types, shapes)
    ]


def made_up(record: TraceRecord, shapes: Sequence[str]) -> tuple[Any, ...]:
    """Seeded random arguments, for shapes that the user typed, such as `2, 3`."""
    program = record.initial.program
    types = [Tensor(type_.dtype, _shape(text)) for type_, text in zip(execute.signature(program), shapes)]
    return tuple(inputs.generated(program, types)[0])


def _shape(text: str) -> tuple[int, ...]:
    sizes = text.strip("[]() ").replace("x", ",").replace(",", " ").split()
    if not all(size.isdecimal() and len(size) < 10 for size in sizes):
        raise HloVizError(f"{text!r} is not a shape; write sizes such as 2, 3, or nothing for a scalar")
    return tuple(map(int, sizes))
