"""Runs a snapshot op by op in 64 bits, and keeps a few sums of each node's values to compare them by."""

from collections import defaultdict
from typing import Any

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.interpreter import Interpreter
from hlo_viz.ir.call import Flat, TracedCall
from hlo_viz.ir.program import Instr, Program
from hlo_viz.xla.arguments import parameter_types

Sums = dict[str, np.ndarray]
"""For each node, a row for each time that it ran: its size, three sums that ignore order, and one that does not."""

_TOLERANCE = 1e-4
_MOST_RUNS = 256
_SECONDS = 20


def arguments(program: Program) -> Flat:
    rng = np.random.default_rng(0)

    def draw(type_: Any) -> np.ndarray:
        is_float = type_.dtype.startswith(("f", "bf", "c"))
        values = rng.uniform(0.05, 0.5, type_.shape) if is_float else rng.integers(1, 5, type_.shape)
        signs = rng.choice([-1, 1], type_.shape) if is_float and type_.shape else 1
        return np.asarray(values * signs).astype(type_.numpy_dtype)

    return Flat([draw(type_) for type_ in parameter_types(program)])


def sums(program: Program, given: Flat, call: TracedCall | None) -> Sums:
    """Empty for a snapshot that cannot run."""
    rows = defaultdict(list)

    def watch(instr: Instr, value: Any, within: object, device: int) -> None:
        if isinstance(value, np.ndarray | np.generic) and len(rows[instr.name]) < _MOST_RUNS:
            flat = np.arcsinh(np.nan_to_num(np.real(value).astype(float).ravel(), nan=7, posinf=8, neginf=-9) * 1e6)
            weighted = flat @ np.cos(np.arange(flat.size))
            rows[instr.name].append((flat.size, np.abs(flat).sum(), np.sqrt(flat @ flat), flat.sum(), weighted))

    try:
        Interpreter(program, given, call, _SECONDS).run(watch=watch)
    except HloVizError:
        return {}
    return {name: np.array(each) for name, each in rows.items()}


def agree(first: np.ndarray, second: np.ndarray, *, in_order: bool) -> bool:
    """Whether every value of one node is a value of the other. A copy of an op may run less often than the op."""
    columns = slice(None) if in_order else slice(-1)
    close = np.abs(first[:, None, columns] - second[None, :, columns]) <= _TOLERANCE * (1 + first[:, None, 2:3])
    equal = close.all(-1)
    return bool(equal.any(0).all() or equal.any(1).all())
