"""Finds the op at which generated code first gives a NaN that its module, run as written, does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hlo_viz import ops
from hlo_viz.changes.history import position
from hlo_viz.ir.call import Flat, TracedCall
from hlo_viz.ir.program import Program
from hlo_viz.nans.finding import Operand, OriginRecord, index_of
from hlo_viz.ops.definition import Trait
from hlo_viz.xla import execute
from hlo_viz.xla.devices import devices_of

_MOST_COMPILES = 40


def origin_in_code(program: Program, arguments: Flat, call: TracedCall | None, timeout: float) -> OriginRecord | None:
    """Walks back from the result to the op that makes the NaN. Each optimised compile returns one node's operands.

    Returning a value can change the generated code, so this gives up unless the last node's operands explain its NaN.
    """
    if devices_of(program).count > 1:
        return None
    written = execute.node_values(program, arguments, program.instrs, call=call, timeout=timeout)

    def compiled(names: Sequence[str]) -> dict[str, tuple[np.ndarray, ...]]:
        return execute.node_values(program, arguments, names, optimize=True, call=call, timeout=timeout)

    def new_nans(name: str) -> np.ndarray | None:
        masks = ((new != new) & (old == old) for new, old in zip(values.get(name, ()), written.get(name, ())))
        return next((np.asarray(mask) for mask in masks if mask.any()), None)

    # The executable stores the entry's nodes in memory anyway, so returning them all hardly changes the code.
    values, name = compiled(list(program.main.by_name)), program.main.root
    path: list[str] = []
    for _ in range(_MOST_COMPILES + len(program.main.instrs)):
        instr, mask = program.instr(name), new_nans(name)
        if mask is None or sum(program.body_of[each] != program.entry for each in path) > _MOST_COMPILES:
            return None
        path.append(name)
        operands = [ref.name for ref in instr.operands]
        if missing := [each for each in operands if each not in values]:
            values |= compiled(missing)
        earlier = next((each for each in operands if new_nans(each) is not None), None)
        if earlier is None and ops.has(instr, Trait.CALL):
            earlier = program.bodies[instr.bodies[0]].root
            values[earlier] = values[name]
        if earlier is None:
            break
        name = earlier
    # Only for these ops does the search know which operand elements made the NaN.
    is_arithmetic = ops.has(instr, Trait.ELEMENTWISE) and not ops.has(instr, Trait.EXACT, Trait.REARRANGES)
    if mask is None or not is_arithmetic or not all(each in values for each in operands):
        return None
    at = index_of(mask.argmax(), mask.shape)
    read = tuple(Operand(i, at, values[each][0][at]) for i, each in enumerate(operands))
    if all(each.value == written[operands[each.position]][0][at] for each in read):
        return None
    origin = OriginRecord(instr, "operation", at, np.nan, position(program, name), read, is_elementwise=True)
    return replace(origin, path=dict.fromkeys(reversed(path), ()))
