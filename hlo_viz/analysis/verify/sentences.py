"""Puts a verdict into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hlo_viz.analysis.expressions import count, listed, number
from hlo_viz.analysis.verify.cause import Cause
from hlo_viz.analysis.verify.replays import Mismatch, Outputs
from hlo_viz.analysis.verify.tolerance import Rounding, is_finite, is_inexact
from hlo_viz.analysis.verify.verdict import Mark, Unchecked
from hlo_viz.ir.types import Tensor

_MAX_SHOWN = 8
_MAX_REASONS = 3


@dataclass(frozen=True)
class Run:
    """What was tried in a search that found no difference. `marks` has one for the executable too, if there is one."""

    marks: Sequence[Mark]
    has_executable: bool
    exact: bool
    rounding: Rounding
    made_up: int
    dropped: int
    outputs: Sequence[Outputs]


def blame(name: str, others: Sequence[str], cause: Cause, mismatch: Mismatch) -> str:
    """`others` are the steps just before it that could not run, and so may be at fault instead."""
    subject = f"{name}, or {listed(others)} before it," if others else name
    place = f" at {cause.source}" if cause.source else ""
    return f"{subject} {cause.deed}{place}; {_difference(mismatch)}."


def _difference(mismatch: Mismatch) -> str:
    if len(mismatch.before) != len(mismatch.after):
        return f"the number of outputs went from {len(mismatch.before)} to {len(mismatch.after)}"
    old, new = mismatch.before[mismatch.output], mismatch.after[mismatch.output]
    subject = f"output[{mismatch.output}]"
    if Tensor.of(old) != Tensor.of(new):
        return f"{subject} went from {Tensor.of(old)} to {Tensor.of(new)}"
    index = tuple(int(each) for each in np.unravel_index(mismatch.mask.argmax(), mismatch.mask.shape))
    first, second = _told_apart(old[index], new[index])
    where = f" at {list(index)} ({mismatch.mask.sum():,} of {old.size:,} elements changed)" if old.size > 1 else ""
    return f"{subject} went from {first} to {second}{where}"


def _told_apart(old: np.generic, new: np.generic) -> tuple[str, str]:
    """Both with as few digits as show the difference; their bits, for two NaNs."""
    for digits in (4, 6, 9, 17):
        if number(old, digits) != number(new, digits):
            return number(old, digits), number(new, digits)
    return f"{number(old)} (0x{old.tobytes()[::-1].hex()})", f"{number(new)} (0x{new.tobytes()[::-1].hex()})"


def failing_input(arguments: Sequence[np.ndarray]) -> str:
    if sum(array.size for array in arguments) > _MAX_SHOWN:
        return f"The input was made up: {listed([str(Tensor.of(array)) for array in arguments])}, in report.arguments."
    texts = (", ".join(number(value, 9) for value in array.flat) for array in arguments)
    shown = (f"[{text}]" if array.ndim else text for text, array in zip(texts, arguments))
    return f"The input was made up: ({', '.join(shown)})."


def agreement(run: Run) -> str:
    if "same" not in run.marks:
        return "Nothing was verified." if "unchecked" in run.marks else "Both ends of the trace give one result."
    how = "bit for bit" if run.exact else "to within rounding"
    on = f"on {count(run.made_up, 'made-up input')}" if run.made_up else "on these arguments"
    end = "the executable" if run.has_executable else "the final program"
    if "unchecked" in run.marks:
        claim = f"Not fully verified: the steps that ran kept the result {how}, {on}."
    elif "skipped" in run.marks:
        claim = f"The initial program and {end} agree {how}, {on}. The steps between them were not run one by one."
    else:
        steps = "Every step that can be checked" if "reference" in run.marks else "Every step"
        claim = f"{steps} kept the result {how}, from the initial program to {end}, {on}."
    notes = [claim]
    if not run.has_executable:
        notes.append("The trace does not end in an executable, so code generation is no part of this.")
    floats = filter(is_inexact, run.outputs[0])
    if not run.exact and any(run.rounding.coarsest(output) != output.dtype for output in floats):
        notes.append(f"Its dots or convolutions work in {run.rounding.product}, so wider outputs got that tolerance.")
    if run.dropped:
        notes.append(
            f"Set aside, as the initial program has no stable result there: {count(run.dropped, 'more input')}."
        )
    if non_finite := min(sum(not is_finite(output) for output in outputs) for outputs in run.outputs):
        total = len(run.outputs[0])
        share = (
            "The output is" if total == 1 else f"{non_finite} of {total} outputs {'are' if non_finite > 1 else 'is'}"
        )
        notes.append(f"{share} non-finite (NaN or inf) somewhere on both sides, and such a match shows little.")
    return " ".join(notes)


def caveats(references: Sequence[str], unchecked: Sequence[Unchecked]) -> list[str]:
    names, notes = list(dict.fromkeys(references)), []
    if len(names) == 1:
        notes.append(f"{names[0]} is the reference: it defines how its ops run, so replay cannot check it.")
    elif names:
        notes.append(f"{listed(names)} are the reference: they define how their ops run, so replay cannot check them.")
    by_reason: dict[str, list[str]] = {}
    for name, reason in unchecked:
        by_reason.setdefault(reason.partition("\n")[0].rstrip("."), []).append(name)
    notes += [f"Could not check {listed(names)}: {reason}." for reason, names in by_reason.items()][:_MAX_REASONS]
    return notes + ["The rest are in report.unchecked."] * (len(by_reason) > _MAX_REASONS)


def nothing_to_compare(reason: str) -> str:
    return f"Nothing was verified: the trace has no steps, and XLA could not compile it: {reason}"
