"""Compares the values of nodes on the two sides of a step, by the rule that judges outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.interpreter import Interpreter
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.program import Program
from hlo_viz.verify.comparison import Tolerance, compare
from hlo_viz.verify.noise import NoiseModel
from hlo_viz.xla import execute

Values = Mapping[str, Sequence[np.ndarray]]


def differing_nodes(
    programs: Sequence[Program],
    values: Sequence[Values],
    pairs: Sequence[tuple[str, str]],
    arguments: Sequence[Any],
    call: TracedCall | None,
    tolerance: Tolerance,
) -> dict[tuple[str, str], list[np.ndarray]]:
    """For each pair of a node before and a node after, a mask of the differing elements of each of their arrays.

    Pairs with different numbers of arrays are left out. If rounding cannot be measured, every difference counts.
    """
    pairs = [(old, new) for old, new in pairs if len(values[0][old]) == len(values[1][new]) > 0]
    olds, news = (dict(enumerate(array for pair in pairs for array in values[side][pair[side]])) for side in (0, 1))

    def interpreter(side: int) -> Interpreter:
        names = [pair[side] for pair in pairs]
        probed, owners, probed_call = execute.probed(programs[side], names, call)
        outputs = [output for name in names for output, owner in enumerate(owners) if owner == name]
        return Interpreter(probed, execute.bind(programs[side], arguments, call), probed_call, outputs=outputs)

    def models() -> tuple[NoiseModel, NoiseModel]:
        return NoiseModel(partial(interpreter, 0)), NoiseModel(partial(interpreter, 1))

    try:
        found = compare(olds, news, models, tolerance)
    except HloVizError:
        found = compare(olds, news, models, Tolerance(atol=0))
    masks = (found[output].mask if output in found else np.zeros(new.shape, bool) for output, new in news.items())
    return {pair: [next(masks) for _ in values[0][pair[0]]] for pair in pairs}
