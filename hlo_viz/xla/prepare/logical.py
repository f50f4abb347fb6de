"""Undoes what is physical in late HLO (fusions, bitcasts, layouts, the schedule), so that XLA takes it as input."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.edits import expand, namer, without
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Type, without_layout
from hlo_viz.ops.attributes import PERMUTATION

_MODULE_ATTRS = ("num_partitions", "replica_count", "frontend_attributes")
_PHYSICAL_ATTRS = ("control-predecessors", "origin", "statistics", "parameter_replication", "schedule")
_CALL_ATTRS = ("sharding",)
_GROUPS = re.compile(r"mesh\[(?P<mesh>.*?)\](?:, device_ids=\((?P<ids>.*)\))? *\{(?P<axes>.*)\}")
_NAME = r"""['"]?([^'",=:]+)['"]?"""
_MESH_AXIS = re.compile(rf"{_NAME}=(\d+)")
_GROUP_AXIS = re.compile(rf"{_NAME}(?::\((\d+)\)(\d+))?")


def logical(program: Program) -> Program:
    """The same computation, in ops whose results depend only on their operands' values."""
    fresh = namer(program)

    def rule(instr: Instr) -> list[Instr]:
        if instr.op == "bitcast":
            return _bitcast(instr, program.type_of(instr.operands[0]), fresh)
        if instr.op.endswith(("-start", "-update")):
            return []
        if instr.op.endswith("-done"):
            instr = _synchronous(instr, program)
        if instr.op == "fusion":
            instr = _as_call(instr)
        return [_without_physical_details(instr)]

    attrs = {key: text for key, text in program.attrs.items() if key in _MODULE_ATTRS}
    return replace(expand(program, rule), attrs=attrs)


def _without_physical_details(instr: Instr) -> Instr:
    attrs = without(instr.attrs, _PHYSICAL_ATTRS)
    if "replica_groups" in attrs:
        attrs = with_listed_groups(attrs)
    if instr.op != "custom-call":
        attrs = without(attrs, ("backend_config", "output_to_operand_aliasing"))
    if "xla_cpu_small_call" in attrs.get("frontend_attributes", ""):  # It would keep the callee as one kernel.
        attrs = without(attrs, ("frontend_attributes",))
    # A custom call that constrains its layouts reads and writes memory in that order.
    keeps_layout = "operand_layout_constraints" in attrs
    return instr._replace(attrs=attrs, types=instr.types if keeps_layout else (without_layout(instr.type),))


def _as_call(instr: Instr) -> Instr:
    return instr._replace(op="call", attrs={key: text for key, text in instr.attrs.items() if key in _CALL_ATTRS})


def _synchronous(done: Instr, program: Program) -> Instr:
    """The synchronous op that replaces an asynchronous start and its done. It takes the name of the done."""
    start = program.instr(done.operands[0].name)
    while start.op.endswith("-update"):
        start = program.instr(start.operands[0].name)
    if not start.op.endswith("-start"):
        if done.op in ("send-done", "recv-done"):
            return done
        raise HloVizError(f"{done.name} finishes work that another computation started, which cannot be replayed")
    op = "call" if start.op == "async-start" else start.op.removesuffix("-start")
    attrs = without(start.attrs, ("cross_program_prefetch_index", "async_execution_thread"))
    whole = start._replace(name=done.name, op=op, types=done.types, attrs=attrs)
    return _as_call(whole) if op == "call" else whole


def _bitcast(instr: Instr, source: Type, fresh: Callable[[str], str]) -> list[Instr]:
    """Expands a bitcast: a transpose into the operand's memory order, a reshape, and a transpose to the result's."""
    target = instr.type
    if not (isinstance(source, Tensor) and isinstance(target, Tensor)) or source == target:
        return [_without_physical_details(instr._replace(op="copy"))]
    if "T(" in source.layout + target.layout or source.max_shape is None or target.max_shape is None:
        raise HloVizError(
            f"{instr.name} reinterprets {source}{source.layout} as {target}{target.layout}, which rests on how a "
            "device tiles its memory. Run a snapshot from before layout assignment"
        )
    chain: list[Instr] = []

    def emit(op: str, dtype: str, shape: tuple[int, ...], **attrs: str) -> None:
        operands = (Ref(chain[-1].name),) if chain else instr.operands
        name = fresh(f"{instr.name}.{op}")
        chain.append(
            Instr("hlo", name, op, operands, (Tensor(dtype, shape),), attrs, source=instr.source, scope=instr.scope)
        )

    def transpose(dtype: str, shape: tuple[int, ...], order: list[int]) -> None:
        if order != sorted(order):
            emit("transpose", dtype, tuple(shape[axis] for axis in order), **PERMUTATION.written("hlo", order))

    transpose(source.dtype, source.max_shape, _major_to_minor(source))
    if source.dtype != target.dtype:
        _reinterpret(source, target, emit)
    order = _major_to_minor(target)
    in_memory = tuple(target.max_shape[axis] for axis in order)
    emit("reshape", target.dtype, in_memory)
    transpose(target.dtype, in_memory, [order.index(axis) for axis in range(len(order))])
    return [*chain[:-1], chain[-1]._replace(name=instr.name)]


def _reinterpret(source: Tensor, target: Tensor, emit: Callable[..., None]) -> None:
    """Emits a `bitcast-convert`. If the element widths differ, the narrower type needs an extra last axis."""
    have, want = (math.prod(type_.max_shape or ()) for type_ in (source, target))
    common = min(have, want)
    before, after = ((common,) if count == common else (common, count // common) for count in (have, want))
    # `bitcast-convert` takes no booleans, which are bytes in memory.
    from_dtype, to_dtype = ("u8" if type_.dtype == "pred" else type_.dtype for type_ in (source, target))
    emit("reshape", source.dtype, before)
    if from_dtype != source.dtype:
        emit("convert", from_dtype, before)
    emit("bitcast-convert", to_dtype, after)
    if to_dtype != target.dtype:
        emit("convert", target.dtype, after)


def _major_to_minor(type_: Tensor) -> list[int]:
    minor_to_major = type_.layout.strip("{}").partition(":")[0]
    if not minor_to_major.strip():
        return list(range(type_.rank or 0))
    return [int(axis) for axis in reversed(minor_to_major.split(","))]


def with_listed_groups(attrs: Mapping[str, str]) -> Mapping[str, str]:
    """Lists replica groups that are written as axes of a mesh, since converting those to StableHLO loses their order.

    For example, `mesh['a'=2,'b'=2] {'a'}` becomes `{{0,2},{1,3}}`.
    """
    written = attrs.get("replica_groups", "") + (f", device_ids={attrs['device_ids']}" if "device_ids" in attrs else "")
    match = _GROUPS.fullmatch(written)
    if match is None:
        return attrs
    sizes = {name: int(size) for name, size in _MESH_AXIS.findall(match["mesh"])}
    # A whole axis, or a sub-axis written `:(before)size`, is held as the range of factors that it covers.
    spans = [
        (name, int(before or 1), int(before or 1) * int(size or sizes[name]))
        for name, before, size in _GROUP_AXIS.findall(match["axes"].replace(", ", ","))
    ]
    parts = [
        (name, start, end)
        for name, size in sizes.items()
        for start, end in pairwise(
            sorted({1, size, *(edge for axis, *edges in spans if axis == name for edge in edges)})
        )
    ]
    devices = _device_ids(match["ids"], math.prod(sizes.values())).reshape([end // start for _, start, end in parts])
    inner = [parts.index(span) for span in spans if span in parts]
    outer = [index for index in range(len(parts)) if index not in inner]
    groups = devices.transpose(outer + inner).reshape(-1, math.prod(devices.shape[index] for index in inner))
    listed = ",".join(f"{{{','.join(map(str, group))}}}" for group in groups.tolist())
    return {**without(attrs, ("device_ids",)), "replica_groups": f"{{{listed}}}"}


def _device_ids(text: str | None, count: int) -> np.ndarray:
    """Parses device ids, which are written as a list or as a transposed iota such as `[4,2]T(1,0)`."""
    if not text:
        return np.arange(count)
    shape, order = ([int(number) for number in re.findall(r"\d+", part)] for part in text.partition("T")[::2])
    return np.arange(count).reshape(shape).transpose(order or range(len(shape))) if "[" in text else np.array(shape)
