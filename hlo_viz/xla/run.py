"""Runs HLO or StableHLO on flat arrays: as written, or as XLA would normally compile it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.call import Flat, Placement, TracedCall
from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.edits import expand, prune
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Token
from hlo_viz.xla import reference, runtime
from hlo_viz.xla.arguments import bind, parameter_types, result_types
from hlo_viz.xla.devices import devices_of, without_stale_shardings
from hlo_viz.xla.dispatch import dispatch, platform_name
from hlo_viz.xla.job import Job
from hlo_viz.xla.prepare import refusals
from hlo_viz.xla.prepare.barriers import with_barriers
from hlo_viz.xla.prepare.entry import as_main, without_checks
from hlo_viz.xla.prepare.logical import logical
from hlo_viz.xla.prepare.scans import with_short_windows
from hlo_viz.xla.prepare.sums import with_wide_sums
from hlo_viz.xla.recent import recent

TIMEOUT = 60.0
"""Seconds for a run, not counting its compile."""

_LOADED = TracedCall()
_TOKEN = np.zeros(0, bool)


def run(
    program: Program,
    args: Sequence[Any],
    *,
    optimize: bool = False,
    call: TracedCall | None = None,
    timeout: float | None = TIMEOUT,
) -> list[np.ndarray]:
    """The flat results of a program with nothing to lower and no unbounded shape, tokens left out."""
    call = call or _LOADED
    return run_job(_job_to_run(program, call, strict=not optimize), program, args, call, timeout)


def optimized_job(program: Program, call: TracedCall, flags: tuple[tuple[str, Any], ...]) -> Job:
    """The job that takes the program through all of XLA with these flags."""
    return replace(_job_to_run(program, call, strict=False), options=flags)


def time_job(job: Job, program: Program, args: Sequence[Any], call: TracedCall) -> float:
    """The seconds of a run, without its compile."""
    return dispatch(runtime.time_run, job, *_inputs(job, program, args, call), callbacks=call.callbacks)


def run_job(
    job: Job, program: Program, args: Sequence[Any], call: TracedCall, timeout: float | None
) -> list[np.ndarray]:
    """Runs a job that has the signature of `program`."""
    arrays, placement = _inputs(job, program, args, call)
    dispatch(runtime.prepare, job, callbacks=call.callbacks)
    wanted = [index for index, type_ in enumerate(result_types(program)) if not isinstance(type_, Token)]
    return dispatch(runtime.execute, job, arrays, placement, wanted, callbacks=call.callbacks, timeout=timeout)


def as_input(program: Program) -> Program:
    """The program in the form that XLA's compiler takes, or an error that says why there is none."""
    program = without_checks(prune(program))
    refusals.refuse_unknown_values(program)
    refusals.refuse_foreign_ops(program)
    if program.syntax == "mlir":
        return as_main(program)
    return logical(without_stale_shardings(program))


def job_of(program: Program, platform: str | None) -> Job:
    """The job that compiles what `as_input` gave."""
    text = hlo.write_for_xla(program) if program.syntax == "hlo" else mlir.write_generic(program)
    return Job(text, program.syntax, platform, devices_of(program))


def _job_to_run(program: Program, call: TracedCall, strict: bool) -> Job:
    return _cached_job(program, call.platform, bool(call.callbacks), strict)


@recent(large=4)
@no_cycle_collection()
def _cached_job(program: Program, platform: str | None, has_callbacks: bool, strict: bool) -> Job:
    program = as_input(program)
    refusals.refuse_missing_host(program, has_callbacks)
    if program.syntax == "hlo":
        # Source positions are most of the text, and a run has no use for them.
        program = replace(expand(program, lambda instr: [_anonymous(instr)]), preamble="")
    if strict:
        program = with_barriers(program)
        if reference.has_list(platform_name(platform)):  # These stand in for passes that are off there.
            program = with_short_windows(with_wide_sums(program))
    return replace(job_of(program, platform), strict=strict)


def _anonymous(instr: Instr) -> Instr:
    return Instr(instr.syntax, instr.name, instr.op, instr.operands, instr.types, instr.attrs, instr.bodies)


def _inputs(
    job: Job, program: Program, args: Sequence[Any], call: TracedCall
) -> tuple[list[np.ndarray], Placement | None]:
    """An array for every parameter, tokens included, and their placement unless the executable knows it."""
    placement = (call.placement or Placement()) if job.devices.partitioned else None
    stacked = placement is not None and placement.inputs is None
    token = np.zeros((job.devices.count, 0), bool) if stacked else _TOKEN
    given = iter(bind(program, Flat(args), call))
    return [token if isinstance(type_, Token) else next(given) for type_ in parameter_types(program)], placement
