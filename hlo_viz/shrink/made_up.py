"""Looks for made-up arguments and constants that still show a fault, so that a script holds none of the user's data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir import literals
from hlo_viz.ir.call import Flat
from hlo_viz.ir.edits import expand
from hlo_viz.ir.literals import constant_value
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.records import Progress, TraceRecord
from hlo_viz.ir.types import Tensor
from hlo_viz.shrink import quoting
from hlo_viz.shrink.fault import Fault, gap
from hlo_viz.shrink.specimen import Specimen, is_data
from hlo_viz.verify import Verdict

# Each recipe is a call on a seeded generator, for floats and for integers. `pool` is what `_pool` gives.
_RECIPES = (
    ("normal(size={shape})", "randint(0, 8, {shape})"),
    ("uniform(0.01, 0.1, {shape})", "randint(0, 2, {shape})"),
    ("choice({pool}, {shape})", "randint(-128, 128, {shape})"),
    ("normal(0, 100, {shape})", "randint(0, 100, {shape})"),
    ("choice({pool} + [np.inf, -np.inf, np.nan], {shape})", "randint(-8, 8, {shape})"),
)
_EDGES = (0.0, -0.0, 1.0, -1.0, 100.0)
_MOST_IN_POOL = 16
# One draw of a large array holds every value of the pool. A few scalars need many draws to cover them.
_ELEMENTS_DRAWN = 256
_MOST_SEEDS = 40
_MOST_VERIFIED = 8
# If a draw's difference is less than this fraction of the real input's, it is only rounding.
_LEAST_RELATIVE_GAP = 1e-3
_MOST_SPELLED_OUT = 6
# A fault may show for only some values of a constant, and a constant of one element tries one value at a time.
_SEEDS_FOR_ONE_ELEMENT = 16


@dataclass(frozen=True, eq=False)
class ScriptArgument:
    value: np.ndarray
    recipe: str = ""
    """The expression that makes it; empty for the user's own data."""

    @property
    def code(self) -> str:
        return self.recipe if self.recipe and self.value.size > _MOST_SPELLED_OUT else quoting.array(self.value)


@dataclass(frozen=True, eq=False)
class Reproduction:
    """A program and an input that have the fault."""

    verdict: Verdict
    arguments: Sequence[ScriptArgument]
    has_own_constants: bool = False

    @property
    def is_made_up(self) -> bool:
        return not self.has_own_constants and all(argument.recipe for argument in self.arguments)


def reproduction(fault: Fault, specimen: Specimen, progress: Progress | None) -> Reproduction | None:
    """Reproduces the fault with as little of the user's data as possible. None if it does not reach the outputs."""
    sizes = [constant_value(instr).size for instr in specimen.program.instrs.values() if is_data(instr)]
    has_arrays, variants = bool(sizes), [specimen]
    if has_arrays:
        seeds = range(_SEEDS_FOR_ONE_ELEMENT if max(sizes) == 1 else 1)
        variants = [
            _scrambled(_arrays_as_arguments(specimen)),
            *(_scrambled(specimen, seed) for seed in seeds),
            specimen,
        ]
    best = None
    for done, variant in enumerate(variants):
        if progress:
            progress(done, len(variants), "looking for made-up data that shows the fault")
        if best and variant is specimen:
            break
        with suppress(HloVizError):
            record = fault.rerun(variant)
            found = _with_arguments(fault, record, variant) if record else None
            best = best or (found and replace(found, has_own_constants=has_arrays and variant is specimen))
            if found and found.is_made_up and variant is not specimen:
                return found
    return best


def _with_arguments(fault: Fault, record: TraceRecord, specimen: Specimen) -> Reproduction | None:
    own = [ScriptArgument(value) for value in specimen.arguments]

    def attempt(arguments: Sequence[ScriptArgument]) -> Reproduction | None:
        with suppress(HloVizError):
            verdict = fault.verdict_on(record, _flat(arguments))
            # Other data may meet another fault of the same pass.
            if verdict and (arguments is own or fault.verdict.source in (None, verdict.source)):
                return Reproduction(verdict, arguments)
        return None

    if fault.is_failure:
        found = attempt(own)
        return found and replace(found, arguments=())
    least = _LEAST_RELATIVE_GAP * min(gap(*fault.outputs_at_ends(record, specimen.arguments)), 1)
    draws = (draw for draw in _draws(specimen) if gap(*fault.outputs_at_ends(record, _flat(draw))) > least)
    with suppress(HloVizError):  # Made-up data may keep a loop from ending.
        if found := next(filter(None, map(attempt, islice(draws, _MOST_VERIFIED))), None):
            return found
    found, draw = attempt(own), next(_draws(specimen))
    # The fault needs some of the real arguments. Halves of them are swapped for made-up ones while it stays.
    parts = [range(len(own) // 2), range(len(own) // 2, len(own))] if len(own) > 1 else []
    for part in islice(parts, 2 * _MOST_VERIFIED):
        if found is None:
            break
        if mixed := attempt([draw[i] if i in part else argument for i, argument in enumerate(found.arguments)]):
            found = mixed
        elif len(part) > 1:
            parts += [part[: len(part) // 2], part[len(part) // 2 :]]
    return found


def _flat(arguments: Sequence[ScriptArgument]) -> Flat:
    return Flat(argument.value for argument in arguments)


def _draws(specimen: Specimen) -> Iterator[list[ScriptArgument]]:
    like, pool = specimen.arguments, _pool(specimen.program)
    seeds = min(max(_ELEMENTS_DRAWN // max((array.size for array in like), default=1), 1), _MOST_SEEDS)
    for recipes in _RECIPES:
        for seed in range(seeds if "choice" in recipes[0] else min(seeds, 3)):
            yield [_drawn(array, recipes, pool, seed * len(like) + index) for index, array in enumerate(like)]


def _drawn(like: np.ndarray, recipes: tuple[str, str], pool: str, seed: int) -> ScriptArgument:
    kind = Tensor.of(like).kind
    call = "randint(0, 2, {shape})" if kind == "bool" else recipes[kind not in ("float", "complex")]
    # RandomState gives the same numbers in every version of numpy, which the newer generators do not promise.
    recipe = f"np.random.RandomState({seed}).{call.format(shape=like.shape, pool=pool)}"
    recipe = f"np.asarray({recipe})" if not like.shape else recipe
    recipe += f".astype({like.dtype.name!r})"
    with np.errstate(all="ignore"):
        # The script's own expression is evaluated, so that the two cannot drift apart. It holds only numbers.
        return ScriptArgument(eval(recipe, {"np": np}), recipe)


def _pool(program: Program) -> str:
    """Source text for a list of edge cases and the program's own constants: `floor(x / 41)` jumps exactly at 41."""
    values = (constant_value(instr) for instr in program.instrs.values() if not is_data(instr))
    arrays = (v for v in values if isinstance(v, np.ndarray) and v.size and Tensor.of(v).kind == "float")
    own = dict.fromkeys(float(array.flat[0]) for array in arrays)
    return quoting.literal([*_EDGES, *(v for v in own if np.isfinite(v) and v not in _EDGES)][:_MOST_IN_POOL])


def _arrays_as_arguments(specimen: Specimen) -> Specimen:
    """Turns the entry's array constants into arguments."""
    arrays = {instr.name: constant_value(instr) for instr in specimen.instrs if is_data(instr)}
    instrs = [specimen.parameter(i.name, i.type, i.source) if i.name in arrays else i for i in specimen.instrs]
    values = specimen.values | {Ref(name): (array,) for name, array in arrays.items()}
    return replace(specimen, values=values).rebuilt(instrs, specimen.outputs)


def _scrambled(specimen: Specimen, seed: int = 0) -> Specimen:
    """Replaces the elements of the module's array constants with made-up ones."""

    def rule(instr: Instr) -> list[Instr]:
        if not is_data(instr):
            return [instr]
        value = _drawn(constant_value(instr), _RECIPES[0], "", len(instr.name) + seed).value
        return [literals.with_value(instr._replace(scope=""), value)]

    return Specimen(expand(specimen.program, rule), specimen.values)
