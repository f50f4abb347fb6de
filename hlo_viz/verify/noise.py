"""Measures how far rounding can move each element of a program's outputs, by running it with its roundings moved.

This is Monte Carlo arithmetic. The noise follows the flow of data, so it has each element's own units, is zero for a
mask, and owes nothing to the ops that an element does not depend on.
"""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.interpreter import Evaluate, Interpreter, Moment, Operation, rounded
from hlo_viz.interpreter.precision import Dtype, distance, narrowed, round_to, roundoff, widened
from hlo_viz.ir.program import Instr
from hlo_viz.ir.types import Tensor, leaves
from hlo_viz.ops.definition import Trait
from hlo_viz.verify import constants
from hlo_viz.verify.error_model import (
    ErrorModel,
    error_model,
    roundoffs,
)

ROUNDINGS = 4
"""How many roundings each op is moved by. An op may turn into several, and the two sides' errors add up."""
SAMPLES = 32
"""The most runs of one kind. The second half mirrors the first, so that a jump nearby is crossed in one direction."""

_POOL = 1 << 16
_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)
# Where only constants count, the interpreter's own rounding gets ample room, which saves runs.
_WIDE_SCALE = 256


@dataclass(frozen=True)
class Kind:
    """A way to move a program's roundings."""

    held: Literal["none", "certain", "all"] = "certain"
    """Which decisions stay as they are without rounding. Any floor is certain, and a comparison of exact values."""
    scale: float = 1
    by_value: bool = False
    """Whether equal values are moved equally, as real rounding moves them."""
    constants: frozenset[Hashable] | None = None
    """If given, no op rounds, and only these uses of constants are moved."""


class Model:
    """One program on one input: its outputs without rounding, and their noise."""

    def __init__(self, interpreter: Callable[[], Interpreter], tick: Callable[[], None] = lambda: None) -> None:
        """`tick` is called before each run, and may raise to stop the work."""
        self._build, self._tick = interpreter, tick
        self._failure: HloVizError | None = None
        self._noise: dict[tuple[Kind, int], tuple[int, np.ndarray]] = {}
        self._errors: dict[str, ErrorModel] = {}

    @cached_property
    def interpreter(self) -> Interpreter:
        return self._build()

    @cached_property
    def exact(self) -> _ExactRun:
        if self._failure is None:
            try:
                self._tick()
                return _ExactRun(self.interpreter)
            except HloVizError as error:
                self._failure = error
        raise self._failure

    @cached_property
    def coarsest(self) -> float:
        """The relative error of one rounding to the program's narrowest float type."""
        return max(
            roundoffs(leaf for each in self.interpreter.program.instrs.values() for leaf in leaves(each.type)),
            default=0,
        )

    def run(self, evaluate: Evaluate, wanted: Collection[int] | None) -> dict[int, np.ndarray]:
        """A run whose loops end even if its noise keeps them from converging."""
        turns = self.exact.turns
        self._tick()
        return self.interpreter.run(evaluate, wanted, lambda loop, turn: turn <= 2 * turns[loop.name] + SAMPLES)

    def sample(self, kind: Kind, number: int) -> Evaluate:
        """The first sample of the ops' own noise is their real rounding, which alone overflows and underflows."""
        if kind.constants is not None:
            return constants.Moved(kind.constants, _Moved(self, Kind(), number), _Moved(self, kind, number))
        moved = _Moved(self, kind, number)
        return moved.rounded if number == 0 and kind.held != "all" else moved

    def samples_taken(self, kind: Kind, output: int) -> int:
        return self._noise.get((kind, output), (0,))[0]

    def noise(self, kind: Kind, output: int) -> np.ndarray | float:
        """The most that each element has moved in the samples so far. Infinite where it changed in kind."""
        return self._noise.get((kind, output), (0, 0.0))[1]

    def measure(self, kind: Kind, outputs: Collection[int]) -> bool:
        """Takes another sample of these outputs, unless all of them have had their last."""
        counts = {output: self.samples_taken(kind, output) for output in outputs}
        number = min(counts.values(), default=SAMPLES)
        if number == SAMPLES:
            return False
        wanted = [output for output, count in counts.items() if count == number]
        for output, array in self.run(self.sample(kind, number), wanted).items():
            moved = distance(self.exact.outputs[output], array)
            self._noise[kind, output] = number + 1, np.maximum(self.noise(kind, output), moved)
        return True

    def errors_of(self, op: Operation, operands: Sequence[Any]) -> ErrorModel:
        if op.instr.name not in self._errors:
            self._errors[op.instr.name] = error_model(op, operands)
        return self._errors[op.instr.name]


@dataclass(frozen=True)
class _Kept:
    """What the run without rounding did at a decision, or at a function that is not defined everywhere."""

    result: np.ndarray
    operands: Sequence[np.ndarray] = ()
    """Of a function."""
    is_certain: np.ndarray | None = None
    """Of a decision: where another result would be an amplified rounding, and not the program's own doubt."""


@dataclass
class _ExactRun:
    """The run without rounding, and what the noisy runs need to know of it."""

    interpreter: Interpreter
    kept: dict[Hashable, _Kept] = field(default_factory=dict)
    turns: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        uses = constants.Counted(self._evaluate)
        self.outputs = self.interpreter.run(uses, goes_on=self._count_turn)
        self.constants = uses.counts

    def _count_turn(self, loop: Instr, turn: int) -> bool:
        self.turns[loop.name] = max(self.turns[loop.name], turn)
        return True

    def _evaluate(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result = op(*operands)
        if op.has(Trait.PARTIAL) and result.dtype.kind == "f":
            self.kept[op.instr.name, moment.place] = _Kept(result, operands)
        elif _decides(op, operands) and op.has(Trait.ROUNDS_TO_WHOLE):
            whole = np.rint((operands[0] - result) / operands[1]) if op.code == "remainder" else result
            self.kept[op.instr.name, moment.place] = _Kept(np.asarray(whole), is_certain=np.ones((), bool))
        elif _decides(op, operands):
            is_exact = np.asarray(math.prod(map(_fits, operands, _declared(op))), bool)
            self.kept[op.instr.name, moment.place] = _Kept(result, is_certain=is_exact)
        return result


def _decides(op: Operation, operands: Sequence[Any]) -> bool:
    if not op.has(Trait.DISCONTINUOUS) or operands[0].dtype.kind != "f":
        return False
    return op.code != "convert" or op.dtypes[0].kind in "biu"


def _declared(op: Operation) -> list[Dtype]:
    return [type_.numpy_dtype for type_ in map(op.program.type_of, op.instr.operands) if isinstance(type_, Tensor)]


def _fits(array: np.ndarray, dtype: Dtype) -> np.ndarray:
    """Where a value needs no rounding. Nothing wider shows that of an f64, so there it has to fit in an f32."""
    return np.asarray(narrowed(array, _F32 if dtype == _F64 else dtype) == array)


def _without_wide_noise(array: np.ndarray) -> np.ndarray:
    """A value that only the noise of 64 bits has moved off an f32 is put back, so that this noise makes no jumps."""
    nearest = widened(narrowed(array, _F32))
    return np.where(abs(nearest - array) <= _WIDE_SCALE**2 * roundoff(_F64) * abs(array), nearest, array)


@cache
def _pool() -> np.ndarray:
    """Random numbers of size one half to one. Each op reads them from a place of its own."""
    rng = np.random.default_rng(0)
    return np.tile(rng.uniform(0.5, 1, _POOL) * rng.choice((-1, 1), _POOL), 2)


@lru_cache(maxsize=32)
def _factors(size: float) -> np.ndarray:
    return 1 + size * _pool()


class _Moved:
    """Evaluates each op, and moves its result as far as its `ErrorModel` allows."""

    def __init__(self, model: Model, kind: Kind, number: int) -> None:
        self.model, self.kind, self.kept = model, kind, model.exact.kept
        self.seed, self.sign = number % (SAMPLES // 2), -1 if number >= SAMPLES // 2 else 1
        # NaNs spread and hide the noise of all that follows, so only every other sample does what may make them.
        self.is_wild = kind.held == "none" and number % 2 == 1

    def __call__(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        errors = self.model.errors_of(op, operands)
        if errors.is_exact and not op.has(Trait.DISCONTINUOUS):
            return op(*operands)
        key = (zlib.crc32(op.instr.name.encode()), moment.count_before, self.seed)
        is_wide = self.kind.constants is not None and op.is_wide and (op.code,) not in self.kind.constants
        size = self.sign * ROUNDINGS * self.kind.scale
        # A compiler may regroup additions, or fuse one with a product, and their errors are then those of the terms.
        is_regrouped = self.is_wild and op.code in constants.ADDITIVE
        error = errors.result if is_regrouped else errors.operands
        if op.code == "bitcast-convert" and (op.code,) in (self.kind.constants or ()):
            error = self.model.coarsest  # One side cuts bits off, which may stand for any rounding of the other's.
        elif op.code == "bitcast-convert" and error and _fits(operands[0], _declared(op)[0]).all():
            error = 0  # The bits of an argument may be hashed.
        if error and not is_wide:
            operands = [self.moved(each, size * error, (*key, i)) for i, each in enumerate(operands)]
        result = self._held(op, operands, moment)
        if errors.terms:
            magnitude = op(*(abs(each) if each.dtype.kind in "fc" else each for each in operands))
            reach = abs(magnitude) + math.sqrt(errors.terms) / ROUNDINGS * abs(result)
            unit = _WIDE_SCALE * roundoff(_F64) if is_wide else errors.accumulation
            result = np.asarray(
                result + np.where(np.isfinite(reach), reach, 0) * self._draw(reach, (*key, -1)) * size * unit
            )
        if not errors.result:
            return result
        # Where only constants count, an approximation's error remains and the rounding to a narrow type does not.
        unit = _WIDE_SCALE * roundoff(_F64) if is_wide else errors.result
        return op.each(result, lambda array, _: self.moved(array, size * unit, key))

    def rounded(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        """The op's real rounding, with the decisions held."""
        return (
            op.each(self._held(op, operands, moment), round_to)
            if op.has(Trait.DISCONTINUOUS)
            else rounded(op, operands, moment)
        )

    def _held(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        """The op's result, apart from what this kind of noise may not change."""
        is_kept = op.has(Trait.PARTIAL, Trait.DISCONTINUOUS)
        kept = self.kept.get((op.instr.name, moment.place)) if is_kept else None
        if kept is None:
            return op(*operands)
        if kept.is_certain is None:
            return self._within_domain(op, operands, kept)
        if self.kind.constants is not None and self.kind.held != "all":
            return op(*map(_without_wide_noise, operands))
        if self.kind.held == "none":
            return op(*operands)
        if op.code == "remainder":
            return np.where(np.isfinite(operands[1]), operands[0] - kept.result * operands[1], operands[0])
        if self.kind.held == "all" or kept.is_certain.all():
            return kept.result
        result = op(*operands)
        return np.where(kept.is_certain, kept.result, result) if kept.is_certain.shape == result.shape else result

    def _within_domain(self, op: Operation, operands: Sequence[Any], kept: _Kept) -> np.ndarray:
        x, *exponent = operands
        if exponent:  # A negative number has only whole powers.
            is_whole = (x < 0) & (kept.operands[1] == np.rint(kept.operands[1]))
            exponent = [np.where(is_whole, np.rint(exponent[0]), exponent[0])]
        result = op(x, *exponent)
        if not self.is_wild:
            return np.where(np.isnan(result), kept.result, result)
        # An operand whose noise exceeds it might be on either side of zero, wherever this sample fell.
        is_lost = abs(x - kept.operands[0]) > abs(kept.operands[0]) if op.has(Trait.FROM_ZERO) else False
        return np.where(is_lost, np.where(np.isnan(kept.result), op(abs(x), *exponent), np.nan), result)

    def moved(self, array: Any, size: float, key: tuple[int, ...]) -> Any:
        """Each float moved by up to `size` times itself."""
        if isinstance(array, tuple) or array.dtype.kind not in "fc":
            return array
        if array.dtype.kind == "c":
            turn = self._draw(array, key) + 1j * self._draw(array, (*key, -2))
            return np.where(np.isfinite(array), array * (1 + size * turn), array)
        if self.kind.by_value:
            return np.asarray(array * (1 + size * self._draw(array, key)))
        return np.asarray(array * _read(_factors(size), array.shape, key))

    def _draw(self, array: np.ndarray, key: tuple[int, ...]) -> np.ndarray:
        if not self.kind.by_value:
            return _read(_pool(), np.shape(array), key)
        digits = np.nan_to_num(np.frexp(abs(array))[0], posinf=0) * (1 << 30)
        return _pool()[(digits.astype(np.int64) + hash((self.seed, len(key))) % _POOL) % (_POOL - 1)]


def _read(pool: np.ndarray, shape: tuple[int, ...], key: tuple[int, ...]) -> np.ndarray:
    start, count = hash(key) % _POOL, math.prod(shape)
    return pool[start : start + count].reshape(shape) if count <= _POOL else np.resize(pool[start:-1], shape)
