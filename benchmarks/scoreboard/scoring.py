"""Judges what `verify` says of one program, clean or with a fault."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import hlo_viz as hv
from benchmarks.scoreboard.faults import Fault, planting
from hlo_viz.interpreter.precision import distance, widened
from hlo_viz.interpreter.xla_kernel import with_wide_floats
from hlo_viz.ir.call import Flat
from hlo_viz.ir.edits import expand
from hlo_viz.ir.program import Instr, Program
from hlo_viz.xla import execute

_BETWEEN_F32_AND_F64 = 2.0**-15

Score = Literal["blamed", "caught", "missed", "no effect"]
"""`caught` is a fault that was found, but blamed on another rewrite or taken for an amplified rounding."""


def start(function: Any, args: tuple[Any, ...]) -> hv.Trace:
    """A trace of the function with no steps yet."""
    trace = hv.trace(function, *args)
    return hv.Trace(trace.initial._record.alone)


def reaches_an_output(trace: hv.Trace, fault: Fault, args: tuple[Any, ...]) -> bool:
    """Whether XLA's own runs with and without the fault differ, and still do when XLA runs both in f64.

    A fault that the program cancels, as softmax cancels a scaled `exp`, changes only the rounding. Its effect is then
    2**29 times smaller in f64.
    """
    programs = [trace.apply(planting(trace.initial, fault, is_faulty=each)).final._program for each in (True, False)]
    flat = execute.bind(programs[0], args, call=trace._record.call)
    narrow = _gaps(programs, flat)
    if not narrow.any():
        return False
    wide = _gaps([_in_f64(program) for program in programs], list(map(widened, flat)))
    return bool(((narrow > 0) & (wide > _BETWEEN_F32_AND_F64 * narrow)).any())


def _gaps(programs: list[Program], args: Sequence[np.ndarray]) -> np.ndarray:
    """The largest difference in each output."""
    results = zip(*(execute.run(program, Flat(args)) for program in programs))
    return np.array([min(distance(a, b).max(), 1e300) for a, b in results])


def _in_f64(program: Program) -> Program:
    def with_double_lapack(instr: Instr) -> list[Instr]:
        return [instr._replace(attrs={key: text.replace("lapack_s", "lapack_d") for key, text in instr.attrs.items()})]

    return expand(with_wide_floats(program), with_double_lapack)


def score(trace: hv.Trace, fault: Fault, args: tuple[Any, ...], *, compiled: bool) -> tuple[Score, hv.Report | None]:
    """With `compiled`, all of XLA's passes follow the faulty one, and their rounding stands between the two ends."""
    if not reaches_an_output(trace, fault, args):
        return "no effect", None
    faulty = trace.apply(planting(trace.initial, fault))
    report = (faulty.compile() if compiled else faulty).verify()
    if report.culprit is None:
        return "missed", report
    removed = [node.name for node in report.rewrite.removed] if report.rewrite else []
    is_blamed = report.outcome == "changed" and report.culprit.step == 0 and fault.node in removed
    return "blamed" if is_blamed else "caught", report
