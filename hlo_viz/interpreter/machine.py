"""Walks a program's calls, loops and branches, and hands each op that computes something to an `Evaluate`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hlo_viz import ops, worker
from hlo_viz.errors import HloVizError
from hlo_viz.evaluator.assembly import captures
from hlo_viz.interpreter.kernels import Kernel, numpy_kernel
from hlo_viz.interpreter.precision import Dtype, is_inexact, round_to, widened
from hlo_viz.interpreter.xla_kernel import XlaKernel, can_widen
from hlo_viz.ir.call import Flat, TracedCall
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Token, flattened, leaves, nested
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.attributes import call_target
from hlo_viz.ops.definition import Trait
from hlo_viz.xla import execute
from hlo_viz.xla.arguments import parameter_types, result_types
from hlo_viz.xla.devices import devices_of
from hlo_viz.xla.prepare.logical import logical

_TO_ONE_DEVICE = frozenset({"sdy.manual_computation", "SPMDFullToShardShape", "xla.sdy.GlobalToLocalShape"})


class Moment(NamedTuple):
    """Where in a run an op is evaluated."""

    count_before: int
    """How many times the op has been evaluated before, in this run and on this device."""
    within: tuple[tuple[Instr, int], ...]
    """The calls, branches and loops around it, outermost first, each with 0, its branch or its turn."""
    device: int

    @property
    def place(self) -> tuple[str | int, ...]:
        """The same in any run of the program, whichever outputs it computes."""
        return (self.device, *(each for instr, turn in self.within for each in (instr.name, turn)))


@dataclass(eq=False)
class Operation:
    """An op that computes something. Calling it gives its result without rounding, where its type allows."""

    program: Program
    instr: Instr
    call: TracedCall
    exchange: Callable[[Kernel], Kernel] | None
    """For a collective: makes one device's kernel of a kernel for all of them."""

    def __post_init__(self) -> None:
        self.code, self.has = opcode(self.instr), ops.of(self.instr).has
        kernel = None if self.exchange else numpy_kernel(self.program, self.instr)
        self.is_numpy = kernel is not None
        self.is_wide = self.is_numpy or can_widen(self.program, self.instr)
        self._kernel = kernel or self._by_xla(self.is_wide)
        self.dtypes: list[Dtype] = [leaf.numpy_dtype for leaf in leaves(self.instr.type) if isinstance(leaf, Tensor)]
        """The declared element type of each of its arrays."""

    def __call__(self, *operands: Any) -> Any:
        result = self._kernel(*operands)
        return np.asarray(result) if self.is_numpy else result

    @cached_property
    def as_written(self) -> Kernel:
        """XLA's own kernel for the op, in its declared types."""
        return self._by_xla(False) if self.instr.operands and self.is_wide else self

    def each(self, result: Any, edit: Callable[[np.ndarray, Dtype], np.ndarray]) -> Any:
        """The result with each of its arrays of floats edited. `edit` is also given the array's declared type."""
        if not isinstance(result, tuple):
            return edit(result, self.dtypes[0]) if result.dtype.kind in "fc" else result
        pairs = zip(flattened(result), self.dtypes)
        return nested(self.instr.type, (edit(array, dtype) if is_inexact(dtype) else array for array, dtype in pairs))

    def _by_xla(self, is_wide: bool) -> Kernel:
        kernel = XlaKernel(self.program, self.instr, self.call, is_wide=is_wide, is_collective=bool(self.exchange))
        return self.exchange(kernel) if self.exchange else kernel


Evaluate = Callable[[Operation, Sequence[Any], Moment], Any]
"""Gives an op's result for its operands: an array, or a tuple of them if the op has several or a tuple type."""


GoesOn = Callable[[Instr, int], bool]
"""Says whether a loop whose condition holds may take this turn."""

Watch = Callable[[Instr, Any, tuple[tuple[Instr, int], ...], int], None]
"""Is told each node's value, with a Moment's `within` and `device`. That includes parameters, calls and tuples."""


def exactly(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
    """Evaluates without rounding."""
    return op(*operands)


def rounded(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
    """Evaluates as the program is written: each result is rounded once, to its declared type."""
    return op.each(op(*operands), round_to)


class _Plan(NamedTuple):
    instr: Instr
    code: str
    inputs: tuple[Ref, ...]
    """Its operands, and then what its regions capture."""
    last_uses: list[str]


class Interpreter:
    """A program and its arguments, to be run any number of times. It raises HloVizError for what it cannot run."""

    def __init__(
        self,
        program: Program,
        arguments: Flat,
        call: TracedCall | None,
        timeout: float = execute.TIMEOUT,
        outputs: Sequence[int] | None = None,
    ) -> None:
        """`outputs` picks and numbers the program's flat outputs. By default they are all its own."""
        self.call, self.timeout = call or TracedCall(), timeout
        program = execute.lowered(program, arguments, call)
        self.program = logical(program) if program.syntax == "hlo" else program
        devices = devices_of(self.program)
        self._is_partitioned, self._count = devices.partitioned, devices.count if devices.partitioned else 1
        self._arguments = [widened(np.asarray(array)) for array in arguments]
        arrays = [at for at, type_ in enumerate(result_types(self.program)) if not isinstance(type_, Token)]
        self._positions = arrays if outputs is None else [arrays[output] for output in outputs]
        self._plans: dict[tuple[str, tuple[Ref, ...]], list[_Plan]] = {}
        self._operations: dict[str, Operation] = {}
        self._local = threading.local()
        for instr in self.program.instrs.values():
            if (call_target(instr) or instr.op) in _TO_ONE_DEVICE:
                raise HloVizError(f"{instr.name} runs on each device's shard, and the program is not yet partitioned")
            if any(isinstance(leaf, Tensor) and not leaf.is_static for leaf in leaves(instr.type)):
                raise HloVizError(f"the shape of {instr.name}, {instr.type}, is not known until it runs")

    def run(
        self,
        evaluate: Evaluate = exactly,
        wanted: Collection[int] | None = None,
        goes_on: GoesOn | None = None,
        *,
        watch: Watch | None = None,
        read: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> dict[int, np.ndarray]:
        """The flat outputs by their number: all of them, or those `wanted`.

        `read` is applied to each output, before the devices' shards are joined.
        """
        chosen = {output: at for output, at in enumerate(self._positions) if wanted is None or output in wanted}
        if not self._is_partitioned:
            results = _Run(self, evaluate, goes_on, watch, 0).main(self._arguments, chosen.values())
            return {output: read(results[at]) for output, at in chosen.items()}
        shards = self._on_each_device(evaluate, goes_on, watch, chosen.values())
        tilings = self.call.placement.outputs if self.call.placement else None
        parts = {output: [read(shard[at]) for shard in shards] for output, at in chosen.items()}
        return {out: tilings[chosen[out]].join(each) if tilings else np.stack(each) for out, each in parts.items()}

    def _on_each_device(
        self, evaluate: Evaluate, goes_on: GoesOn | None, watch: Watch | None, wanted: Collection[int]
    ) -> list[dict[int, Any]]:
        """Each device has a thread, and they meet at each collective."""
        tilings = self.call.placement.inputs if self.call.placement else None
        positions = (index for index, type_ in enumerate(parameter_types(self.program)) if isinstance(type_, Tensor))
        split = [tilings[at].split(array) if tilings else array for at, array in zip(positions, self._arguments)]
        meeting = _Meeting(self._count, self.timeout)

        def run(device: int) -> dict[int, Any] | None:
            self._local.place = meeting, device
            try:
                return _Run(self, evaluate, goes_on, watch, device).main(
                    [np.asarray(each[device]) for each in split], wanted
                )
            except threading.BrokenBarrierError:
                return None
            except BaseException:
                meeting.barrier.abort()
                raise

        with ThreadPoolExecutor(self._count) as threads:
            shards = [shard for shard in threads.map(run, range(self._count)) if shard is not None]
        if len(shards) < self._count:
            raise HloVizError("the devices did not all reach the same collective")
        return shards

    def _exchange(self, kernel: Kernel) -> Kernel:
        def on_one_device(*operands: Any) -> Any:
            meeting, device = self._local.place
            return meeting.exchange(kernel, operands, device)

        return on_one_device

    def operation(self, instr: Instr) -> Operation:
        if instr.name not in self._operations:
            differs_by_device = ops.has(instr, Trait.ACROSS_DEVICES) or opcode(instr) == "replica-id"
            exchange = self._exchange if self._is_partitioned and differs_by_device else None
            self._operations.setdefault(instr.name, Operation(self.program, instr, self.call, exchange))
        return self._operations[instr.name]

    def plan(self, name: str, outputs: tuple[Ref, ...]) -> list[_Plan]:
        """The instructions of a body that its `outputs` need, in order."""
        if (name, outputs) not in self._plans:
            body, live, plans = self.program.bodies[name], {ref.name for ref in outputs}, []
            for instr in reversed(body.instrs):
                if instr.name in live and (code := self._code(instr)) != "parameter":
                    inputs = (*instr.operands, *(captures(self.program, instr) if instr.bodies else ()))
                    last_uses = list({used for used, _ in inputs if used not in live and used in body.by_name})
                    live.update(last_uses)
                    plans.append(_Plan(instr, code, inputs, last_uses))
            self._plans[name, outputs] = plans[::-1]
        return self._plans[name, outputs]

    def _code(self, instr: Instr) -> str:
        """What the walk does with the op: one of the names in `_Run`, or "compute"."""
        code = opcode(instr)
        if ops.is_identity(instr):
            return "pass on"
        if code in ("parameter", "tuple", "get-tuple-element", "while", "conditional"):
            return code
        if ops.has(instr, Trait.CALL, Trait.SHARDING_REGION):
            return "call"
        return "token" if all(isinstance(leaf, Token) for leaf in leaves(instr.type)) else "compute"


class _Meeting:
    def __init__(self, count: int, timeout: float) -> None:
        self.barrier = threading.Barrier(count, timeout=timeout)
        self._operands: list[Sequence[Any]] = [()] * count
        self._result: Any = None

    def exchange(self, kernel: Kernel, operands: Sequence[Any], device: int) -> Any:
        self._operands[device] = flattened(operands)
        if self.barrier.wait() == 0:
            self._result = kernel(*map(np.stack, zip(*self._operands)))
        self.barrier.wait()
        result = self._result
        return tuple(np.asarray(each[device]) for each in result) if isinstance(result, tuple) else result[device, ...]


class _Run:
    """One device's run. An instruction's value is that of its `type`: a tuple unless it has exactly one result."""

    def __init__(
        self, interpreter: Interpreter, evaluate: Evaluate, goes_on: GoesOn | None, watch: Watch | None, device: int
    ) -> None:
        self.goes_on, self.watch = goes_on, watch
        self.interpreter, self.program, self.evaluate, self.device = interpreter, interpreter.program, evaluate, device
        self.counts: dict[str, int] = {}
        self.within: tuple[tuple[Instr, int], ...] = ()
        self.deadline = time.monotonic() + interpreter.timeout

    def main(self, arguments: Sequence[np.ndarray], wanted: Collection[int]) -> dict[int, Any]:
        """The wanted leaves of the result, by their position among all leaves."""
        program, main, given = self.program, self.program.main, iter(arguments)
        flat = (None if isinstance(type_, Token) else next(given) for type_ in parameter_types(program))
        values = {name: nested(program.instr(name).type, flat) for name in main.params}
        outputs = main.outputs
        if len(outputs) == 1 and opcode(root := program.instr(outputs[0].name)) == "tuple":
            outputs = root.operands
        owners = [(ref, leaf) for ref in outputs for leaf in range(len(leaves(program.type_of(ref))))]
        needed = tuple(dict.fromkeys(owners[at][0] for at in sorted(wanted)))
        with np.errstate(all="ignore"):
            results = dict(zip(needed, self._body(main.name, needed, values)))
        return {at: flattened(results[owners[at][0]])[owners[at][1]] for at in wanted}

    def _body(self, name: str, outputs: tuple[Ref, ...], values: dict[str, Any]) -> list[Any]:
        instrs = self.program.instrs

        def read(refs: Sequence[Ref]) -> list[Any]:
            return [values[name] if len(instrs[name].types) == 1 else values[name][result] for name, result in refs]

        if self.watch:
            for param in filter(values.__contains__, self.program.bodies[name].params):
                self.watch(instrs[param], values[param], self.within, self.device)
        for instr, code, inputs, last_uses in self.interpreter.plan(name, outputs):
            if code == "compute":
                self.counts[instr.name] = index = self.counts.get(instr.name, -1) + 1
                moment = Moment(index, self.within, self.device)
                values[instr.name] = self.evaluate(self.interpreter.operation(instr), read(inputs), moment)
            else:
                values[instr.name] = self._structure(instr, code, read(instr.operands), values)
            if self.watch:
                self.watch(instr, values[instr.name], self.within, self.device)
            for used in last_uses:
                del values[used]
        return read(outputs)

    def _structure(self, instr: Instr, code: str, operands: list[Any], values: dict[str, Any]) -> Any:
        if code == "tuple":
            return tuple(operands)
        if code == "get-tuple-element":
            return operands[0][attributes.INDEX.of(instr)]
        if code == "token":
            return nested(instr.type, iter(lambda: None, 0))
        if code == "call":
            operands = self._enter(instr, 0, 0, operands, values)
        elif code == "conditional":
            choice, last = np.asarray(operands[0]), len(instr.bodies) - 1
            branch = int(not choice) if choice.dtype == bool else int(choice) if 0 <= choice <= last else last
            operands = self._enter(instr, branch, branch, operands[1 + branch : 2 + branch], values)
        elif code == "while":
            operands = self._loop(instr, operands, values)
        return operands[0] if len(instr.types) == 1 else tuple(operands)

    def _loop(self, instr: Instr, state: list[Any], values: dict[str, Any]) -> list[Any]:
        turn = 0
        while np.asarray(self._enter(instr, 0, turn, state, values)[0]):
            if self.goes_on and not self.goes_on(instr, turn):
                break
            if time.monotonic() > self.deadline:
                raise worker.TimedOut(
                    f"running {instr.name} op by op met the time limit of {self.interpreter.timeout:g} s "
                    f"in turn {turn:,}"
                )
            state, turn = self._enter(instr, 1, turn, state, values), turn + 1
        return state

    def _enter(self, instr: Instr, which: int, turn: int, operands: list[Any], values: dict[str, Any]) -> list[Any]:
        body, outer = self.program.bodies[instr.bodies[which]], self.within
        inner = values if body.kind == "region" else {}
        inner.update(zip(body.params, operands))
        self.within = (*outer, (instr, turn))
        results = self._body(body.name, body.outputs, inner)
        self.within = outer
        return results
