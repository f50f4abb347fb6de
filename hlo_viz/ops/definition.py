"""The fields of a row in the table of ops, and the traits that an op can have."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Literal

from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Type
from hlo_viz.ops.attributes import Attribute

TypeRule = Callable[[Node], Type | Sequence[Type]]
"""Gives an op's result types, and raises IllTyped if its operands and attributes do not fit together."""
Form = Literal["same", "function", "result", "arrow", "operands"]
"""The types that follow the colon in an op's custom MLIR syntax, `op operands, keyword = value : types`.

`same` writes one type if all are the same. `function` writes `(a, b) -> c`, and `arrow` writes `a, b -> c`. `result`
writes only the result's type, and `operands` writes only the operands' types.
"""


class Trait(StrEnum):
    """A property that analyses rely on. Every analysis is safe, if less precise, for an op that has none."""

    ELEMENTWISE = auto()
    """Each element of the result depends only on the operands' elements at the same index."""
    BROADCASTING = auto()
    """The op is elementwise once its operands have been broadcast by numpy's rule."""
    COMMUTATIVE = auto()
    MOVES = auto()
    """Each element of the result is a copy of an element of an operand."""
    REARRANGES = auto()
    """The result is the operand in another shape, layout or element type."""
    REPEATS = auto()
    """The op is a broadcast."""
    IDENTITY = auto()
    """The result is the first operand. The op only annotates it, or orders it."""
    CONTRACTION = auto()
    """Each element of the result is a sum of products."""
    REDUCTION = auto()
    """The op combines any number of elements with its body."""
    TAKES_SHAPE = auto()
    """An operand decides the result's shape, so XLA must see that operand as a constant."""

    EXACT = auto()
    """The op never rounds."""
    ROUNDED_ONCE = auto()
    """IEEE 754 defines the result as the exact one, rounded once."""
    APPROXIMATE = auto()
    """Some backend computes an approximation, which may be a few units in the last place off."""
    APPROXIMATE_ON_GPU = auto()
    """Although IEEE 754 defines the result, a GPU's may be two units in the last place off, except in f64."""
    DISCONTINUOUS = auto()
    """The result jumps as a float operand passes some value."""
    ROUNDS_TO_WHOLE = auto()
    """The op rounds a float or a quotient to a whole number. A convert does so when it makes an integer."""
    PARTIAL = auto()
    """The result is NaN just outside the function's domain."""
    FROM_ZERO = auto()
    """The function's domain starts at zero."""
    OVERFLOWS = auto()
    """Finite operands can give a result that is too large for its type."""

    STRUCTURE = auto()
    """The op computes nothing: it names, bundles, unbundles or returns values."""
    CALL = auto()
    """The op runs its one body once, on its operands."""
    CONTROL_FLOW = auto()
    """The op is a loop or a branch."""
    SHARDING_REGION = auto()
    """The op runs its region once, and says how the values in it are spread over devices."""
    ACROSS_DEVICES = auto()
    """The result depends on the other partitions, or on which partition runs the op."""
    EFFECTS = auto()
    """The op must stay even when nothing uses its results."""


@dataclass(frozen=True, eq=False)
class Op:
    """One row of the table."""

    opcode: str
    """HLO's name for the op, or its full MLIR name if HLO has no such op. Analyses look their rules up by it."""
    spellings: tuple[str, ...] = ()
    """Its full names in MLIR. The first is the one that is built."""
    doc: str = ""
    """What it computes, in words for a newcomer. The viewer shows this."""
    traits: frozenset[Trait] = frozenset()
    type_rule: TypeRule | None = None
    attributes: tuple[Attribute, ...] = ()
    """Those with a label are shown on its card, and those with a keyword are part of its custom MLIR syntax."""
    form: Form | None = None
    """Its custom MLIR syntax, if that is regular. `formats/mlir` has a reader for each irregular one."""
    body_keys: tuple[str, ...] = ("to_apply",)
    """The attributes that name its bodies in HLO."""
    body_roles: tuple[str, ...] = ()
    """What pictures call its bodies."""
    like: str = ""
    """For an op of another framework, the opcode of XLA's op that does its main work: `dot` for `tf.MatMul`."""
    run_time_only: str = ""
    """Why it has no value before the program runs. This is the predicate of a sentence: "draws random numbers"."""
    dimension_numbers: str = ""
    """The name of the MLIR attribute type that holds its dimension numbers: `dot` for `#stablehlo.dot<…>`."""
    positional: tuple[str, ...] = ()
    """The builder's keywords that may follow the operands without their names, as they do in `jax.lax`."""
    operand_count: int = 1
    """How many arguments of the builder come before the positional keywords."""
    shape_is_operand: bool = False
    """Whether the builder turns `shape=` into a second, constant operand."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The attributes that the builder adds if a pattern leaves them out."""

    def has(self, *traits: Trait) -> bool:
        """Whether the op has any of the traits."""
        return not self.traits.isdisjoint(traits)

    @property
    def clauses(self) -> list[Attribute]:
        return [attribute for attribute in self.attributes if attribute.keyword]
