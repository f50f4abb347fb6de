"""A specimen is a test case: a program and its input. This module has the cuts that make a smaller one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import Flat
from hlo_viz.ir.edits import expand, namer, prune, with_main, without
from hlo_viz.ir.literals import constant_value
from hlo_viz.ir.program import Instr, Program, Ref, Source
from hlo_viz.ir.types import Tensor, Token, Tuple, Type, leaves
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.attributes import call_target

Value = tuple[np.ndarray, ...]
"""The arrays of one result: several for a tuple, and none for a token."""

Evaluate = Callable[["Specimen"], Sequence[np.ndarray]]
"""Gives the flat outputs of a specimen as written."""

# These describe the entry's parameters and results by position, which a cut changes.
_SIGNATURE = (
    "allow_spmd_sharding_propagation_to_output", "allow_spmd_sharding_propagation_to_parameters", "arg_attrs",
    "buffer_donor", "control-predecessors", "entry_computation_layout", "function_type", "input_output_alias",
    "is_scheduled", "jax.buffer_donor", "res_attrs", "tf.aliasing_output", "tf.entry_function",
)  # fmt: skip
_SHARDING = ("sharding", "mhlo.sharding", "sdy.sharding", "num_partitions", "mhlo.num_partitions")
_LITERAL_FORMS = frozenset({"broadcast", "convert", "reshape"})
# Up to this many elements in all, one run fetches every node's value, which saves a compile for each later cut.
_FETCHED_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Specimen:
    program: Program
    values: dict[Ref, Value]
    """The values of the entry's parameters, and of those of its other nodes that have been run."""

    @staticmethod
    def of(program: Program, arguments: Iterable[np.ndarray]) -> Specimen:
        return Specimen(program, grouped(program, map(Ref, program.main.params), arguments))

    @property
    def arguments(self) -> Flat:
        return Flat(array for name in self.program.main.params for array in self.values[Ref(name)])

    @cached_property
    def instrs(self) -> list[Instr]:
        """The entry's instructions, without the one that only gathers its outputs."""
        main = self.program.main
        is_gathered = self.program.syntax == "mlir" or main.by_name[main.root].op == "tuple"
        return [instr for instr in main.instrs if not (is_gathered and instr.name == main.root)]

    @property
    def outputs(self) -> tuple[Ref, ...]:
        root = self.program.instr(self.program.main.root)
        return root.operands if root.op == "tuple" else self.program.main.outputs

    @cached_property
    def literals(self) -> set[str]:
        """The names of constants and their broadcasts. A compiler treats them unlike arguments, so a cut keeps them."""
        found: set[str] = set()
        for instr in self.instrs:
            is_leaf = not instr.operands and not instr.bodies and opcode(instr) != "parameter"
            if is_leaf or (opcode(instr) in _LITERAL_FORMS and instr.operands[0].name in found):
                found.add(instr.name)
        return found

    @cached_property
    def ops(self) -> list[str]:
        """The entry's nodes that are neither parameters nor literals, in order."""
        return [i.name for i in self.instrs if opcode(i) != "parameter" and i.name not in self.literals]

    def output_at(self, position: int) -> Ref | None:
        """The output that holds the flat result at `position`."""
        flat = [ref for ref in self.outputs for _ in array_types(self.program.type_of(ref))]
        return flat[position] if position < len(flat) else None

    def with_outputs(self, outputs: Sequence[Ref]) -> Specimen:
        return self.rebuilt(self.instrs, outputs)

    def keeping(self, names: Collection[str], evaluate: Evaluate, *, literals: Collection[str] = ()) -> Specimen:
        """Keeps only the named nodes. Values that they read from others become arguments, and values that others read
        from them become outputs.

        Literals stay as long as they are used, except those in `literals`.
        """
        free = self.literals.difference(literals).union(self.program.main.params)
        kept = [instr for instr in self.instrs if instr.name in names or instr.name in free]
        dropped = [instr for instr in self.instrs if instr.name not in names and instr.name not in free]
        gone = {instr.name for instr in dropped}
        given = [*self.outputs, *(ref for instr in dropped for ref in self.program.inputs(instr))]
        outputs = list(dict.fromkeys(ref for ref in given if ref.name in names))
        taken = list(dict.fromkeys(ref for instr in kept for ref in self.program.inputs(instr) if ref.name in gone))
        self.fetch(taken, evaluate)
        fresh = namer(self.program)
        params = [self.parameter(fresh("x"), self.program.type_of(r), self.program.instr(r.name).source) for r in taken]
        refs = {old: Ref(new.name) for old, new in zip(taken, params)}
        values = self.values | {new: self.values[old] for old, new in refs.items()}
        return replace(self, values=values).rebuilt([*kept, *params], outputs, refs)

    def on_one_device(self) -> Specimen:
        """The program with no shardings. That is the same computation, unless it has collectives."""

        def rule(instr: Instr) -> list[Instr]:
            if (instr.dialect == "sdy" and ops.is_identity(instr)) or call_target(instr) == "Sharding":
                return [instr._replace(op="copy" if self.program.syntax == "hlo" else "stablehlo.convert", attrs={})]
            return [instr._replace(attrs=without(instr.attrs, _SHARDING))]

        program = replace(expand(self.program, rule), attrs=without(self.program.attrs, _SHARDING))
        return Specimen(replace(program, preamble="") if program.syntax == "mlir" else program, self.values)

    def fetch(self, refs: Iterable[Ref], evaluate: Evaluate) -> None:
        """Adds the values of `refs` to `values`."""
        wanted = [ref for ref in dict.fromkeys(refs) if ref not in self.values]
        if not wanted:
            return
        every = {Ref(i.name, n): type_ for i in self.instrs for n, type_ in enumerate(i.types)}
        arrays = {ref: type_ for ref, type_ in every.items() if isinstance(type_, Tensor) and type_.kind != "opaque"}
        if sum(type_.size or 0 for type_ in arrays.values()) <= _FETCHED_AT_ONCE:
            wanted = [ref for ref in dict.fromkeys((*wanted, *arrays)) if ref not in self.values]
        self.values.update(grouped(self.program, wanted, evaluate(self.with_outputs(wanted))))

    def parameter(self, name: str, type_: Type, source: Source | None = None) -> Instr:
        return ops.new_parameter(self.program.syntax, name, type_, 0)._replace(source=source)

    def rebuilt(
        self, instrs: Sequence[Instr], outputs: Sequence[Ref], replaced: Mapping[Ref, Ref] | None = None
    ) -> Specimen:
        """A specimen whose entry has those of `instrs` that `outputs` need. Uses are redirected as `replaced` says."""
        if not outputs:
            raise HloVizError("the program would have no outputs")
        program, main = self.program, self.program.main
        moved, tuples = dict(replaced or {}), {instr.name: instr for instr in instrs if instr.op == "tuple"}

        def resolved(ref: Ref) -> Ref:
            while ref in moved:
                ref = moved[ref]
            return ref

        for instr in instrs:
            if instr.op == "get-tuple-element" and (whole := tuples.get(resolved(instr.operands[0]).name)):
                moved[Ref(instr.name)] = whole.operands[attributes.INDEX.of(instr)]
        program = with_main(program, replace(main, instrs=tuple(instrs)))
        program = expand(program, lambda instr: [instr._replace(operands=tuple(map(resolved, instr.operands)))])
        outputs = [resolved(ref) for ref in outputs]

        live = program.needed_for(outputs)
        needed = [i._replace(attrs=without(i.attrs, _SIGNATURE)) for i in program.main.instrs if i.name in live]
        params = [instr for instr in needed if opcode(instr) == "parameter"]
        body = [instr for instr in needed if opcode(instr) != "parameter"]
        root = namer(program)("result" if program.syntax == "hlo" else "return")
        if program.syntax == "mlir":
            body.append(Instr("mlir", root, "func.return", tuple(outputs), ()))
        else:
            params = [instr._replace(attrs={**instr.attrs, "number": str(n)}) for n, instr in enumerate(params)]
            if len(outputs) == 1:
                root = outputs[0].name
            else:
                body.append(ops.new("hlo", root, "tuple", tuple(outputs), Tuple(tuple(map(program.type_of, outputs)))))
        names = tuple(instr.name for instr in params)
        main = replace(main, instrs=(*params, *body), params=names, root=root, attrs=without(main.attrs, _SIGNATURE))
        program = replace(prune(with_main(program, main)), attrs=without(program.attrs, _SIGNATURE))
        return Specimen(program, {ref: value for ref, value in self.values.items() if ref.name in live})


def array_types(type_: Type) -> list[Type]:
    """The types of the arrays that make up a value."""
    return [leaf for leaf in leaves(type_) if not isinstance(leaf, Token)]


def grouped(program: Program, refs: Iterable[Ref], arrays: Iterable[np.ndarray]) -> dict[Ref, Value]:
    """Groups flat arrays by the values that they belong to."""
    remaining = iter(arrays)
    return {ref: tuple(np.asarray(next(remaining)) for _ in array_types(program.type_of(ref))) for ref in refs}


CUT_FROM_ARRAY = "cut_from_array"
"""The scope that marks what is left of an array. A scope survives inlining and saving, and affects no compile."""

# Shorter lists of integers are shapes, axes and indices.
_MOST_INDICES = 16


def is_data(instr: Instr) -> bool:
    """Whether this is a constant that has several different elements, or was cut from one that had.

    Such a constant may hold the user's weights, even after a cut has left only one element of them.
    """
    value = constant_value(instr)
    if not isinstance(value, np.ndarray):
        return False
    if instr.scope == CUT_FROM_ARRAY:
        return True
    if not any(value.strides):
        return False
    least = 1 if Tensor.of(value).kind in ("float", "complex") else _MOST_INDICES
    return value.size > least and value.tobytes() != value.flat[:1].tobytes() * value.size
