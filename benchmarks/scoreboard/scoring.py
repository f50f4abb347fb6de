"""Judges what `verify` says of one program, clean or with a fault."""

from typing import Any, Literal

import numpy as np

import hlo_viz as hv
from benchmarks.scoreboard.faults import Fault, planting

Score = Literal["blamed", "caught", "missed", "no effect"]
"""`caught` is a fault that was found, but blamed on another rewrite or taken for an amplified rounding."""


def start(function: Any, args: tuple[Any, ...]) -> hv.Trace:
    """A trace of the function with no steps yet."""
    trace = hv.trace(function, *args)
    return hv.Trace(trace.initial.alone)


def reaches_an_output(trace: hv.Trace, fault: Fault, args: tuple[Any, ...]) -> bool:
    """Whether XLA's own runs, with and without the fault, differ in any element at all."""
    results = (trace.apply(planting(trace.initial, fault, is_faulty=each)).final.run(*args) for each in (True, False))
    return not all(np.array_equal(a, b) for a, b in zip(*results))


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
