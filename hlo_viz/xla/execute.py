"""Runs or compiles any module: binds its arguments, fixes its shapes, lowers what is left, and hands it to XLA."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hlo_viz import rewrite
from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import Flat, TracedCall
from hlo_viz.ir.edits import prune
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import Compilation, StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ir.types import Tensor
from hlo_viz.tensorflow import lowering
from hlo_viz.xla import arguments
from hlo_viz.xla import run as xla
from hlo_viz.xla.arguments import signature
from hlo_viz.xla.capture import pipeline
from hlo_viz.xla.capture.compilation import Captured
from hlo_viz.xla.job import Job
from hlo_viz.xla.prepare import dynamic_shapes, probe, refusals
from hlo_viz.xla.prepare.entry import without_checks
from hlo_viz.xla.recent import recent
from hlo_viz.xla.run import TIMEOUT

__all__ = [
    "TIMEOUT", "Flat", "bind", "compile", "ends_compile", "node_values", "real", "run", "run_optimized", "signature",
    "time_optimized",
]  # fmt: skip

Kwargs = Mapping[str, Any] | None


def bind(program: Program, args: Sequence[Any], *, call: TracedCall | None = None, kwargs: Kwargs = None) -> Flat:
    """The module's flat arguments, checked. A traced function's `args` are its own, unless they are `Flat`."""
    _runnable(program, call)  # That a module cannot run at all matters more than its arguments.
    return arguments.bind(program, args, call, kwargs)


def run(
    program: Program,
    args: Sequence[Any],
    *,
    optimize: bool = False,
    call: TracedCall | None = None,
    kwargs: Kwargs = None,
    timeout: float | None = TIMEOUT,
) -> list[np.ndarray]:
    """The flat results of the module as written, or with `optimize` as XLA would normally compile it."""
    flat = bind(program, args, call=call, kwargs=kwargs)
    return xla.run(_lowered(_runnable(program, call), flat), flat, optimize=optimize, call=call, timeout=timeout)


def run_optimized(
    record: TraceRecord,
    snapshot: Snapshot,
    args: Sequence[Any],
    *,
    kwargs: Kwargs = None,
    timeout: float | None = TIMEOUT,
) -> list[np.ndarray]:
    """The flat results of one of the trace's snapshots, compiled as the trace compiles it."""
    return xla.run_job(*_optimized(record, snapshot, args, kwargs), timeout)


def time_optimized(record: TraceRecord, snapshot: Snapshot, args: Sequence[Any], *, kwargs: Kwargs = None) -> float:
    """The seconds of such a run, without its compile or the transfer of its arguments."""
    return xla.time_job(*_optimized(record, snapshot, args, kwargs))


def node_values(
    program: Program,
    args: Sequence[Any],
    names: Iterable[str],
    *,
    call: TracedCall | None = None,
    kwargs: Kwargs = None,
    timeout: float | None = TIMEOUT,
) -> dict[str, tuple[np.ndarray, ...]]:
    """The flat values of the named nodes as written, from one compile. Nodes with no single value are left out.

    In a partitioned module each array has a leading axis of devices.
    """
    flat = bind(program, args, call=call, kwargs=kwargs)
    probed, owners, call = returning(program, names, call)
    values: dict[str, tuple[np.ndarray, ...]] = {}
    for name, value in zip(owners, run(probed, flat, call=call, timeout=timeout) if owners else []):
        values[name] = (*values.get(name, ()), value)
    return values


def returning(
    program: Program, names: Iterable[str], call: TracedCall | None
) -> tuple[Program, list[str], TracedCall | None]:
    """A program that returns the named nodes, the node that each of its flat results belongs to, and its call."""
    if call and call.placement:
        call = replace(call, placement=replace(call.placement, outputs=None))
    return *probe.returning(_runnable(program, call), names), call


def lowered(program: Program, flat: Flat, call: TracedCall | None) -> Program:
    """The HLO or StableHLO that a run on these arguments hands to XLA."""
    return _lowered(_runnable(program, call), flat)


def real(
    compilation: Compilation,
    args: Sequence[Any],
    *,
    call: TracedCall | None = None,
    kwargs: Kwargs = None,
    timeout: float | None = TIMEOUT,
) -> list[np.ndarray]:
    """The flat results of the very executable that the compilation ended in."""
    program = compilation.start.program
    flat = bind(program, args, call=call, kwargs=kwargs)
    call = call or TracedCall()
    return xla.run_job(_executable(compilation, call), program, flat, call, timeout)


def compile(
    record: TraceRecord,
    *,
    disable: Iterable[str] = (),
    options: Mapping[str, Any] | None = None,
    like: Sequence[Any] | None = None,
) -> TraceRecord:
    """The trace on through XLA's pipeline, started again if it ends inside it. `like` fixes dynamic shapes."""
    steps = list(record.steps)
    while steps and steps[-1].origin == "xla":
        steps.pop()
    record = replace(record, steps=tuple(steps), failure=None)
    origin = record.call.origin if record.call else None
    if not (isinstance(origin, Captured) and origin.start is record.final):
        record = _with_lowering_steps(record, like)
    return pipeline.compile_final(record, tuple(disable), dict(options or {}))


def ends_compile(record: TraceRecord) -> bool:
    """Whether the trace's last snapshot is the one that XLA generated code from, here."""
    compilation = record.steps[-1].compilation if record.steps else None
    if isinstance(compilation, Captured):
        return compilation.end() is record.final
    return compilation is not None and record.final.program.attrs.get("is_scheduled") == "true"


def _optimized(
    record: TraceRecord, snapshot: Snapshot, args: Sequence[Any], kwargs: Kwargs
) -> tuple[Job, Program, Flat, TracedCall]:
    """At either end of a compile the job is that compile's executable. Between them, it has that compile's flags."""
    program, call = snapshot.program, record.call or TracedCall()
    compilation, is_an_end = _compilation_around(record, snapshot)
    if compilation is None and snapshot in call.unrepeatable:
        raise HloVizError(
            f"the saved compile cannot be repeated here, since {call.unrepeatable[snapshot]}. A run would be that of "
            "another executable. Use trace.compile(...).final, or --compile, to compile it here with your own settings"
        )
    if compilation and is_an_end:
        start = compilation.start.program
        if not _has_dynamic_parameters(start) and signature(start, call) == signature(program, call):
            return _executable(compilation, call), start, arguments.bind(program, args, call, kwargs), call
    flat = bind(program, args, call=call, kwargs=kwargs)
    program = _lowered(_runnable(program, call), flat)
    return xla.optimized_job(program, call, pipeline.flags_of(compilation) if compilation else ()), program, flat, call


def _compilation_around(record: TraceRecord, snapshot: Snapshot) -> tuple[Compilation | None, bool]:
    """The compile that made the snapshot, or else the next one, and whether the snapshot is its first or last."""
    snapshots = [record.initial, *(step.after for step in record.steps)]
    if snapshot not in snapshots:
        return None, False
    position = snapshots.index(snapshot)
    if position and (made_by := record.steps[position - 1].compilation):
        return made_by, ends_compile(replace(record, steps=record.steps[:position]))
    following = next((step.compilation for step in record.steps[position:] if step.compilation), None)
    return following, following is not None and following.start is snapshot


def _executable(compilation: Compilation, call: TracedCall) -> Job:
    """The job that loads the compilation's executable, or compiles it again if that could not be kept."""
    refusals.refuse_missing_host(_runnable(compilation.start.program, call), bool(call.callbacks))
    compilation = pipeline.captured(compilation, call)
    job, executable = compilation.job(), compilation.executable()
    return replace(job, module=executable, form="executable") if executable else job


def _with_lowering_steps(record: TraceRecord, like: Sequence[Any] | None) -> TraceRecord:
    program = record.final.program
    dynamic = [type_ for type_ in arguments.parameter_types(_runnable(program, record.call)) if _is_unbounded(type_)]
    if dynamic and like is None:
        raise HloVizError(
            f"XLA compiles for fixed shapes, and {program.entry} takes {dynamic[0]}. "
            "Give arguments to take them from: .compile(like=[x, ...])"
        )
    flat = None if like is None else bind(program, [like] if hasattr(like, "shape") else like, call=record.call)
    if flat is not None and _has_dynamic_parameters(program):
        record = _with_step(record, "specialize-arguments", _specialized(program, flat))
    record = rewrite.apply(record, lowering.lowerings(_runnable(record.final.program, record.call)))
    program = _runnable(record.final.program, record.call)
    if program.syntax == "mlir" and (refusals.foreign_ops(program) or dynamic_shapes.needs_refining(program)):
        try:
            record = _with_step(record, "refine-shapes", _lowered(program, flat))
        except HloVizError as error:
            error.trace = record
            raise
    return record


def _with_step(record: TraceRecord, name: str, after: Program) -> TraceRecord:
    step = StepRecord(name, record.final, Snapshot.of(after), "mlir", reference=True)
    return replace(record, steps=(*record.steps, step))


def _runnable(program: Program, call: TracedCall | None) -> Program:
    """The part of the module that a run reaches, with every constant, if that can run."""
    return _reachable(program, call.with_constants if call else None)


# One program is run on one input after another, and `xla.run` knows it by identity.
@recent(large=4)
def _reachable(program: Program, with_constants: Callable[[Program], Program] | None) -> Program:
    program = without_checks(prune(program))
    program = with_constants(program) if with_constants else program
    refusals.refuse_unknown_values(program)
    return program


def _lowered(program: Program, flat: Flat | None) -> Program:
    """The program as HLO or StableHLO with no unbounded shape."""
    is_specialized = flat is not None and _has_dynamic_parameters(program)
    if flat is not None and is_specialized:
        program = _specialized(program, flat)
    elif program.syntax == "hlo":
        return program
    program = lowering.lower(program, flat, xla.run)
    refusals.refuse_foreign_ops(program)
    return dynamic_shapes.refine(program) if is_specialized or dynamic_shapes.needs_refining(program) else program


def _specialized(program: Program, flat: Flat) -> Program:
    return lowering.specialize(dynamic_shapes.with_open_parameters(program), flat)


def _has_dynamic_parameters(program: Program) -> bool:
    return any(isinstance(type_, Tensor) and not type_.is_static for type_ in arguments.parameter_types(program))


def _is_unbounded(type_: object) -> bool:
    return isinstance(type_, Tensor) and type_.max_shape is None
