"""Measures how far rounding can move each element of a program's outputs, by running it with perturbed roundings.

This is Monte Carlo arithmetic. The noise follows the data flow, so it scales with each element, is zero for a mask, and
is not affected by ops that the element does not depend on.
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
from hlo_viz.interpreter import Evaluate, Interpreter, Moment, Operation
from hlo_viz.interpreter.precision import Dtype, distance, narrowed, round_to, roundoff, widened
from hlo_viz.ir.program import Instr
from hlo_viz.ir.types import Tensor, leaves
from hlo_viz.ops.definition import Trait
from hlo_viz.verify import constants
from hlo_viz.verify.error_model import ErrorModel, error_model, roundoffs

ROUNDINGS = 4
"""By how many roundings each result is perturbed. An op may be expanded into several, and both sides have errors."""
SAMPLES = 32
"""The most runs for one kind of noise. The second half negates the first, so that one crosses any nearby jump."""

_POOL = 1 << 16
_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)
# When only constants are perturbed, the interpreter's own rounding is overestimated by this factor, which saves runs.
_WIDE_SCALE = 256


@dataclass(frozen=True)
class NoiseKind:
    """A way to perturb a program's roundings."""

    held: Literal["none", "certain", "all"] = "certain"
    """Which decisions, meaning discontinuous ops, keep the result that they have without rounding.

    The certain ones are those that round to a whole number, and comparisons of values that need no rounding.
    """
    scale: float = 1
    by_value: bool = False
    """Whether equal values are perturbed equally, as they are by real rounding."""
    constants: frozenset[Hashable] | None = None
    """If this is given, no op rounds, and only these uses of constants are perturbed."""


class NoiseModel:
    """One program on one input: its outputs without rounding, and their noise."""

    def __init__(self, interpreter: Callable[[], Interpreter], tick: Callable[[], None] = lambda: None) -> None:
        """`tick` is called before each run, and may raise to stop the work."""
        self._build, self._tick = interpreter, tick
        self._failure: HloVizError | None = None
        self._noise: dict[tuple[NoiseKind, int], tuple[int, np.ndarray]] = {}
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
        """Runs the program with a limit on each loop, since noise may keep a loop from converging."""
        turns = self.exact.turns
        self._tick()
        return self.interpreter.run(evaluate, wanted, lambda loop, turn: turn <= 2 * turns[loop.name] + SAMPLES)

    def sample(self, kind: NoiseKind, number: int) -> Evaluate:
        """The evaluator for one sample. Sample 0 really rounds, since nothing else shows overflow and underflow."""
        if kind.constants is not None:
            return constants.ConstantNoise(
                kind.constants, _RoundingNoise(self, NoiseKind(), number), _RoundingNoise(self, kind, number)
            )
        moved = _RoundingNoise(self, kind, number)
        return moved.rounded if number == 0 and kind.held != "all" else moved

    def samples_taken(self, kind: NoiseKind, output: int) -> int:
        return self._noise.get((kind, output), (0,))[0]

    def noise(self, kind: NoiseKind, output: int) -> np.ndarray | float:
        """The most that each element has moved in the samples so far.

        It is infinite for a new NaN or another integer.
        """
        return self._noise.get((kind, output), (0, 0.0))[1]

    def measure(self, kind: NoiseKind, outputs: Collection[int]) -> bool:
        """Takes another sample of these outputs. Returns False if they all have their full number of samples."""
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
class _ExactResult:
    """What the run without rounding did at a decision, or at a function that is not defined everywhere."""

    result: np.ndarray
    operands: Sequence[np.ndarray] = ()
    """The operands, if the op is a function that is not defined everywhere."""
    is_certain: np.ndarray | None = None
    """For a decision, the elements in which any other result would count as an amplified rounding."""


@dataclass
class _ExactRun:
    """The run without rounding, and what the noisy runs need to know of it."""

    interpreter: Interpreter
    kept: dict[Hashable, _ExactResult] = field(default_factory=dict)
    turns: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        uses = constants.UseCounter(self._evaluate)
        self.outputs = self.interpreter.run(uses, may_continue=self._count_turn)
        self.constants = uses.counts

    def _count_turn(self, loop: Instr, turn: int) -> bool:
        self.turns[loop.name] = max(self.turns[loop.name], turn)
        return True

    def _evaluate(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result = op(*operands)
        if op.has(Trait.PARTIAL) and result.dtype.kind == "f":
            self.kept[op.instr.name, moment.place] = _ExactResult(result, operands)
        elif _is_decision(op, operands) and op.has(Trait.ROUNDS_TO_WHOLE):
            whole = np.rint((operands[0] - result) / operands[1]) if op.code == "remainder" else result
            self.kept[op.instr.name, moment.place] = _ExactResult(np.asarray(whole), is_certain=np.ones((), bool))
        elif _is_decision(op, operands):
            is_exact = np.asarray(math.prod(map(_fits, operands, _declared(op))), bool)
            self.kept[op.instr.name, moment.place] = _ExactResult(result, is_certain=is_exact)
        return result


def _is_decision(op: Operation, operands: Sequence[Any]) -> bool:
    if not op.has(Trait.DISCONTINUOUS) or operands[0].dtype.kind != "f":
        return False
    return op.code != "convert" or op.dtypes[0].kind in "biu"


def _declared(op: Operation) -> list[Dtype]:
    return [type_.numpy_dtype for type_ in map(op.program.type_of, op.instr.operands) if isinstance(type_, Tensor)]


def _fits(array: np.ndarray, dtype: Dtype) -> np.ndarray:
    """Which elements the type holds exactly. The interpreter cannot tell that for f64, so those must fit in an f32."""
    return np.asarray(narrowed(array, _F32 if dtype == _F64 else dtype) == array)


def _without_wide_noise(array: np.ndarray) -> np.ndarray:
    """Rounds values that are extremely close to an f32 back to it, so that 64-bit noise crosses no discontinuity."""
    nearest = widened(narrowed(array, _F32))
    return np.where(abs(nearest - array) <= _WIDE_SCALE**2 * roundoff(_F64) * abs(array), nearest, array)


@cache
def _pool() -> np.ndarray:
    """Random numbers whose magnitudes are between 0.5 and 1. Each op reads them from its own offset."""
    rng = np.random.default_rng(0)
    return np.tile(rng.uniform(0.5, 1, _POOL) * rng.choice((-1, 1), _POOL), 2)


@lru_cache(maxsize=32)
def _factors(size: float) -> np.ndarray:
    return 1 + size * _pool()


class _RoundingNoise:
    """Evaluates each op, and perturbs its result as far as its `ErrorModel` allows."""

    def __init__(self, model: NoiseModel, kind: NoiseKind, number: int) -> None:
        self.model, self.kind, self.kept = model, kind, model.exact.kept
        self.seed, self.sign = number % (SAMPLES // 2), -1 if number >= SAMPLES // 2 else 1
        # A NaN hides the noise of everything that depends on it, so only every other sample may create new ones.
        self.may_make_nans = kind.held == "none" and number % 2 == 1

    def __call__(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        errors = self.model.errors_of(op, operands)
        if errors.is_exact and not op.has(Trait.DISCONTINUOUS):
            return op(*operands)
        key = (zlib.crc32(op.instr.name.encode()), moment.count_before, self.seed)
        is_wide = self.kind.constants is not None and op.is_wide and (op.code,) not in self.kind.constants
        size = self.sign * ROUNDINGS * self.kind.scale
        # A compiler may regroup additions, or fuse one with a product, and their errors are then those of the terms.
        is_regrouped = self.may_make_nans and op.code in constants.ADDITIVE
        error = errors.result if is_regrouped else errors.operands
        if op.code == "bitcast-convert" and (op.code,) in (self.kind.constants or ()):
            # One side truncates the bits, which may implement any rounding that the other side does.
            error = self.model.coarsest
        elif op.code == "bitcast-convert" and error and _fits(operands[0], _declared(op)[0]).all():
            error = 0  # The program may hash the bits of an exact value, so they must not change.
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
        # When only constants are perturbed, an approximation keeps its error, but rounding to a narrow type is dropped.
        unit = _WIDE_SCALE * roundoff(_F64) if is_wide else errors.result
        return op.each(result, lambda array, _: self.moved(array, size * unit, key))

    def rounded(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        """Really rounds the op's result, but keeps the decisions that this kind of noise holds fixed."""
        result = self._held(op, operands, moment) if op.has(Trait.DISCONTINUOUS) else op(*operands)
        return op.each(result, round_to)

    def _held(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        """The op's result, except that held decisions keep their exact results, and functions their domains."""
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

    def _within_domain(self, op: Operation, operands: Sequence[Any], kept: _ExactResult) -> np.ndarray:
        x, *exponent = operands
        if exponent:  # A negative number has only whole powers.
            is_whole = (x < 0) & (kept.operands[1] == np.rint(kept.operands[1]))
            exponent = [np.where(is_whole, np.rint(exponent[0]), exponent[0])]
        result = op(x, *exponent)
        if not self.may_make_nans:
            return np.where(np.isnan(result), kept.result, result)
        # An operand that is smaller than its noise could have either sign, whichever sign this sample gave it.
        is_lost = abs(x - kept.operands[0]) > abs(kept.operands[0]) if op.has(Trait.FROM_ZERO) else False
        return np.where(is_lost, np.where(np.isnan(kept.result), op(abs(x), *exponent), np.nan), result)

    def moved(self, array: Any, size: float, key: tuple[int, ...]) -> Any:
        """Perturbs each float by a relative error of up to `size`."""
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
