"""Runs one snapshot op by op to find where a NaN in its outputs was born, and the infinity that led to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hlo_viz import ops
from hlo_viz.formats.user_frame import is_library
from hlo_viz.interpreter import Interpreter, Moment, Operation, narrowed, rounded
from hlo_viz.ir.program import Instr, Program, Source, closure
from hlo_viz.ir.types import Tensor, flattened, leaves
from hlo_viz.nans.finding import Index, NodeValue, Operand, OriginRecord, Within, index_of
from hlo_viz.nans.probes import LOST, NONE, is_float, probe, products_at_fault
from hlo_viz.nans.sums import WithXlaSums, combines_by
from hlo_viz.nans.tracking import CONSTANT, Birth, Tracker, Trail, is_elementwise
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.xla.devices import devices_of

# The ops whose numpy kernels give the same bits as every backend of XLA.
_CORRECTLY_ROUNDED = frozenset({"abs", "add", "compare", "constant", "iota", "multiply", "negate", "subtract"})
# For an op with a pole: the operand, its value there, and what the infinity is called.
_POLES = {
    "divide": (1, 0, "division by zero"),
    "power": (0, 0, "division by zero"),
    "rsqrt": (0, 0, "division by zero"),
    "log": (0, 0, "log(0)"),
    "log-plus-one": (0, -1, "log(0)"),
}


def by_xla(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
    """Evaluates with XLA's own kernel, unless numpy's is sure to give the same bits."""
    is_real = all(array.dtype.kind != "c" for array in flattened(operands))
    if op.is_numpy and (op.has(Trait.MOVES) or (is_real and op.code in _CORRECTLY_ROUNDED)):
        return rounded(op, operands, moment)
    return op.as_written(*operands)


class TracedNan(NamedTuple):
    output: int
    element: Index
    nan: OriginRecord
    infinity: OriginRecord | None


class _StopRun(Exception):
    """Ends a run early, once it has reached the op of interest."""


class Tracer:
    """Traces the NaNs at the `wanted` elements, which are a mask for each of some outputs."""

    def __init__(self, interpreter: Interpreter, evaluate: WithXlaSums, wanted: Mapping[int, np.ndarray]) -> None:
        self._interpreter, self._evaluate, self._wanted = interpreter, evaluate, wanted
        self.program = interpreter.program

    def trace(self) -> TracedNan | None:
        """The oldest NaN that reaches one of the elements, or None if this way of evaluating makes none there."""
        tracker, found = Tracker(infinities=False), []

        def tags_of(array: np.ndarray) -> np.ndarray:
            return np.full(np.shape(array), NONE) if (tags := tracker.tags(array)) is None else tags

        for output, tags in self._run(tracker, read=tags_of).items():
            if output in self._wanted and tags.shape == self._wanted[output].shape:
                tags = np.where(self._wanted[output], tags, NONE)
                found.append((int(tags.min()), output, index_of(tags.argmin(), tags.shape)))
        tag, output, element = min(found, default=(NONE, 0, ()))
        if tag == NONE:
            return None
        nan = self._origin(tracker, tag)
        return TracedNan(output, element, nan, self._infinity(nan, tracker.birth(tag)))

    def look(self, names: Collection[str], nan: OriginRecord, infinity: OriginRecord | None) -> dict[str, NodeValue]:
        """The values of the named nodes.

        A node in the NaN's loop is read in the iteration that failed. Any other node is read when it first holds the
        NaN.
        """
        wanted, path = set(names), {**(infinity.path if infinity else {}), **nan.path}
        best: dict[str, tuple[tuple[int, int], Any, Within]] = {}
        loops = [depth for depth, (instr, _) in enumerate(nan.within, 1) if opcode(instr) == "while"]
        turn = nan.within[: max(loops, default=0)]

        def watch(instr: Instr, value: Any, within: Within, device: int) -> None:
            if instr.name in wanted and device == (nan.device or 0):
                shared = _shared(within, turn), _shared(within, path.get(instr.name, nan.within))
                if instr.name not in best or shared > best[instr.name][0]:
                    best[instr.name] = shared, value, within

        self._interpreter.run(self._evaluate, watch=watch)
        return {name: NodeValue(self._declared(name, value), within) for name, (_, value, within) in best.items()}

    def _declared(self, name: str, value: Any) -> tuple[np.ndarray, ...]:
        pairs = zip(flattened(value), leaves(self.program.instr(name).type))
        return tuple(narrowed(array, type_.numpy_dtype) for array, type_ in pairs if isinstance(type_, Tensor))

    def _run(
        self,
        tracker: Tracker,
        trail: Trail | None = None,
        visit: Callable[[Operation, Sequence[Any], Moment], None] = lambda op, operands, moment: None,
        read: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> dict[int, np.ndarray]:
        def evaluate(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
            visit(op, operands, moment)
            # Tags are keyed by an array's identity, and a kernel may return its operand, so each result is a new view.
            result = op.each(self._evaluate(op, operands, moment), lambda array, _: np.asarray(array).view())
            tracker.see(op, operands, result, moment)
            return result

        def watch(instr: Instr, value: Any, within: Within, device: int) -> None:
            if not within and opcode(instr) == "parameter":
                tracker.see_argument(instr, value, device)
            if trail:
                trail.watch(instr, value, within, device)

        with suppress(_StopRun):
            return self._interpreter.run(evaluate, self._wanted, watch=watch, read=read)
        return {}

    def _infinity(self, nan: OriginRecord, user: Birth) -> OriginRecord | None:
        """The origin of an infinity that the NaN's op read.

        A computed one is preferred to a constant, such as a mask.
        """
        infinite = [each for each in nan.operands if np.isinf(each.value)]
        tracker, found = Tracker(infinities=True), []

        def visit(op: Operation, operands: Sequence[Any], moment: Moment) -> None:
            if _is_at(user, op, moment):
                for position, element, _ in infinite:
                    if (tags := tracker.tags(flattened(operands)[position])) is not None:
                        found.append((int(tags[element]), position))
                raise _StopRun

        if infinite:
            self._run(tracker, visit=visit)
        if not found:
            return None
        tag, position = min(found, key=lambda each: each[0] & CONSTANT)
        return self._origin(tracker, tag, (user, position))

    def _origin(self, earlier: Tracker, tag: int, until: tuple[Birth, int] | None = None) -> OriginRecord:
        """Follows a NaN from its origin to an output.

        With `until`, it follows an infinity to that operand of that op.
        """
        program, birth, tracker = self.program, earlier.birth(tag), Tracker(infinities=until is not None)
        trail, element, devices = Trail(program, tracker, tag), birth.element(tag), devices_of(program)
        ends = [ref.name for ref in program.main.outputs]
        ends += [ref.name for end in ends for ref in program.instr(end).operands if program.instr(end).op == "tuple"]
        path: dict[str, Within] = {}
        seen: list[tuple[Operation, Sequence[Any]]] = []
        order_dependent: list[tuple[Instr, Within]] = []

        def visit(op: Operation, operands: Sequence[Any], moment: Moment) -> None:
            if not (seen or until) and self._evaluate.depended_on_order(op, moment):
                order_dependent.append((op.instr, moment.within))
            if _is_at(birth, op, moment):
                seen.append((op, operands))
            if until and _is_at(until[0], op, moment):
                path.update(
                    trail.path((ref.name for ref in op.instr.operands), flattened(operands)[until[1]], moment.device)
                )
                raise _StopRun

        def read(array: np.ndarray) -> np.ndarray:
            if not path and (tags := tracker.tags(array)) is not None and (tags == tag).any():
                paths = (trail.path(ends, array, device) for device in range(devices.count))
                path.update(next(filter(None, paths), {}))
            return array

        self._run(tracker, trail, visit, read)
        origin = OriginRecord(
            birth.instr,
            "argument",
            element,
            trail.value,
            None,
            within=birth.within,
            device=birth.device if devices.partitioned else None,
            path=path or {birth.instr.name: birth.within},
            inferred_at=next((name for name in path if (tag, name) in earlier.inferred), ""),
        )
        if not seen:
            is_closed_over = program.main.params.index(birth.instr.name) < len(self._interpreter.call.closed_over)
            return replace(origin, cause="constant") if is_closed_over else origin
        op, operands = seen[0]
        if op.code == "constant":
            # JAX shares one constant among its uses, so the constant's own position is not that of this use.
            carries = (Trait.STRUCTURE, Trait.CALL, Trait.REARRANGES, Trait.REPEATS)
            name = next((name for name in path if not ops.has(program.instr(name), *carries)), None)
            entry = program.instr(name) if name else None
            user = name or list(origin.path)[-1]
            source = source_in(program, program.instr(user), origin.path[user]) or op.instr.source
            return replace(origin, cause="constant", entry=entry, source=source)
        read_by_op = _operands(op, flattened(operands), operands, birth.leaf, element)
        return replace(
            origin,
            cause=_cause_of_infinity(op, read_by_op) if until else "operation",
            source=source_in(program, op.instr, birth.within),
            operands=read_by_op,
            is_elementwise=is_elementwise(op),
            has_products=_has_products(op, operands),
            order_dependent=order_dependent[-1] if order_dependent else None,
        )


def _shared(one: Within, other: Within) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


def _is_at(birth: Birth, op: Operation, moment: Moment) -> bool:
    return op.instr is birth.instr and (moment.within, moment.device) == (birth.within, birth.device)


def _has_products(op: Operation, operands: Sequence[Any]) -> bool:
    return op.has(Trait.CONTRACTION) and [each.dtype.kind for each in operands] == ["f", "f"]


def _operands(op: Operation, flat: list[Any], operands: Sequence[Any], leaf: int, at: Index) -> tuple[Operand, ...]:
    """The operand elements that explain one element of the result.

    For an elementwise op these are all that it read, and for a dot or a convolution they are the factors at fault. For
    any other op they are an infinity of each sign, and a zero if it multiplies.
    """
    types = [leaf for ref in op.instr.operands for leaf in leaves(op.program.type_of(ref))]

    def operand(position: int, element: Index) -> Operand:
        array, type_ = np.asarray(flat[position][element]), types[position]
        return Operand(position, element, narrowed(array, type_.numpy_dtype)[()] if isinstance(type_, Tensor) else None)

    if is_elementwise(op):
        return tuple(operand(position, at if array.ndim else ()) for position, array in enumerate(flat))
    if _has_products(op, flat):
        products = products_at_fault(op, flat[0], flat[1], at)
        return tuple(operand(position, element) for factors in products for position, element in enumerate(factors))
    found, values = [], (np.inf, -np.inf, 0) if combines_by(op) == "multiply" else (np.inf, -np.inf)
    for position, array in enumerate(flat[: 0 if op.exchange else len(types)]):
        for value in values if is_float(array) else ():
            chosen = [array == value if i == position else None for i in range(len(flat))]
            if (array == value).any():
                # The other infinities would make a NaN of their own, which could hide the numbered one.
                finite = [np.where(np.isinf(each), 1.0, each) if is_float(each) else each for each in operands]
                labels = [np.arange(array.size).reshape(array.shape)] * len(flat)
                if (label := probe(op, finite, chosen, labels)[leaf][at]) < LOST:
                    found.append(operand(position, index_of(label, array.shape)))
    return tuple(found)


def _cause_of_infinity(op: Operation, operands: Sequence[Operand]) -> str:
    position, value, cause = _POLES.get(op.code, (0, 0, ""))
    if cause and operands and operands[position].value == value:
        return cause
    return "overflow" if op.has(Trait.OVERFLOWS) else "operation"


def source_in(program: Program, instr: Instr, within: Within) -> Source | None:
    """The user's line for an op in this call of it.

    JAX lowers a library function such as `jnp.linalg.norm` once, and gives all of it the line of one of its callers.
    """
    source = instr.source
    for caller, _ in reversed(within):
        has_callers_line = opcode(caller) == "call" and source in _lines_calling(program, caller)
        if caller.source and (source is None or is_library(source.file) or has_callers_line):
            source = caller.source
    return source


def _lines_calling(program: Program, call: Instr) -> set[Source | None]:
    """The lines of every call that leads to what this one calls."""
    direct = (name for body in call.bodies for name in program.callers.get(body, ()))
    callers = closure(direct, lambda name: program.callers.get(program.body_of[name], ()))
    return {program.instr(name).source for name in callers}
