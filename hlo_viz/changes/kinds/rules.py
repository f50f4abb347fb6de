"""The replacements that have a name. A title is given only if its shape matches and its condition holds."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import ml_dtypes
import numpy as np

from hlo_viz import ops
from hlo_viz.changes.kinds.shapes import RuleShape, RuleSide, constant_behind, short_name, value_of
from hlo_viz.changes.kinds.wording import a, joined, plural
from hlo_viz.changes.matching.signatures import same_shapes
from hlo_viz.ir.literals import attribute
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import element_index


@dataclass(frozen=True)
class KnownRule:
    shape: str
    """A regular expression for a shape's text, in which `<` and `>` stand for the text's own parentheses."""
    title: str
    """`{old}` and `{new}` are the outermost op of each side, and `{an_old}` has an article."""
    holds: Callable[[RuleShape], object] = lambda shape: True
    drops_operands: bool = False
    """Whether the rule leaves operands unused, so that the rewrite may also remove whatever they are computed from."""


def known_title(shape: RuleShape) -> str | None:
    if shape.is_complete and (title := _without_effect(shape)):
        return title
    old, new = short_name(shape.old.head), short_name(shape.new.head)
    rules = (rule for rule in _candidates(shape.text) if shape.is_complete or rule.drops_operands)
    rule = next((rule for rule in rules if rule.holds(shape)), None)
    return rule.title.format(old=old, new=new, an_old=a(old), olds=plural(old)) if rule else None


@lru_cache(maxsize=1024)
def _candidates(text: str) -> tuple[KnownRule, ...]:
    text = text.replace("(", "<").replace(")", ">")
    return tuple(rule for rule in RULES if re.fullmatch(rule.shape, text))


# Ops that change nothing

# For each op, the operand that leaves the other as it is, the positions that it may have, and the words for that.
_NEUTRAL = {
    "add": (0, (0, 1), "an addition of 0"),
    "subtract": (0, (1,), "a subtraction of 0"),
    "multiply": (1, (0, 1), "a multiplication by 1"),
    "divide": (1, (1,), "a division by 1"),
    "power": (1, (1,), "a power of 1"),
    "maximum": (-np.inf, (0, 1), "a maximum with -inf"),
    "minimum": (np.inf, (0, 1), "a minimum with inf"),
    "or": (0, (0, 1), "an or with false"),
}
_RESHAPING = ("reshape", "broadcast", "transpose", "bitcast")
_WHOLE_ARRAY = ("convert", "copy", "slice", "dynamic-slice", "concatenate", "bitcast-convert")


def _without_effect(shape: RuleShape) -> str | None:
    """The title of a chain of ops that was replaced by its own input, if every op of it is seen to have no effect."""
    old, new = shape.old, shape.new
    if len(old.inputs) != 1 or new.text != "x" or not same_shapes(old.head, old.inputs[0]):
        return None
    words = [_neutral_words(old.program, instr) for instr in old.spelled]
    moving = [instr for instr, each in zip(old.spelled, words) if each is None]
    if not old.spelled or not _restores_order(old.program, moving):
        return None
    if len(words) == 1:
        return f"remove {words[0] or f'{a(short_name(old.head))} that changes nothing'}"
    if any(words):
        return "remove a chain of ops that changes nothing"
    return f"{joined(sorted({plural(short_name(instr)) for instr in moving}))} that cancel out → their input"


def _neutral_words(program: Program, instr: Instr) -> str | None:
    code = opcode(instr)
    constants = [constant_behind(program, program.instrs[name]) for name, _ in instr.operands]
    values = [np.array([np.nan]) if each is None else value_of(each) for each in constants]
    if code in _NEUTRAL and len(values) == 2:
        neutral, positions, words = _NEUTRAL[code]
        return words if any((values[position] == neutral).all() for position in positions) else None
    if code == "and" and _dtype(instr) == "pred" and any((each == 1).all() for each in values):
        return "an and with true"
    if code == "select" and len(values) == 3:
        chosen = 1 if (values[0] == 1).all() else 2 if (values[0] == 0).all() else 0
        return "a select whose condition is constant" if chosen and constants[chosen] is None else None
    return None


def _restores_order(program: Program, chain: list[Instr]) -> bool:
    """Whether ops that lead from an array to one of the same type leave each element where it was."""
    shuffles = []
    for instr in chain:
        code = opcode(instr)
        operand = program.instrs[instr.operands[0].name] if instr.operands else instr
        if code == "transpose":
            order, sizes = _permutation(instr), getattr(operand.type, "shape", None) or ()
            if len(order) != len(sizes):
                return False
            large = [axis for axis in order if sizes[axis] != 1]
            shuffles += [order] * (large != sorted(large))
        elif code == "pad":
            if not same_shapes(instr, operand) or "-" in "".join(instr.attrs.values()):
                return False
        elif code not in _RESHAPING and not (code in _WHOLE_ARRAY and same_shapes(instr, operand)):
            return False
    if not shuffles:
        return True
    if len(shuffles) != len(chain):
        return False
    axes = list(range(len(shuffles[0])))
    for order in shuffles:
        axes = [order[axis] for axis in axes]
    return axes == sorted(axes)


def _permutation(transpose: Instr) -> list[int]:
    key = "dimensions" if transpose.syntax == "hlo" else "permutation"
    order = [int(axis) for axis in np.ravel(attribute(transpose, key, ())) if str(axis).isdecimal()]
    return order if sorted(order) == list(range(len(order))) else []


# The conditions of the rules


def _dtype(instr: Instr) -> str:
    return instr.type.dtype if isinstance(instr.type, Tensor) else ""


def _is_reciprocal(shape: RuleShape) -> bool:
    first, second, type_ = shape.old.value(), shape.new.value(), shape.new.head.type
    if first.shape != second.shape or not isinstance(type_, Tensor) or type_.kind != "float":
        return False
    # A dump prints six digits of a constant.
    tolerance = max(2 * float(ml_dtypes.finfo(type_.numpy_dtype).eps), 1e-5)
    with np.errstate(all="ignore"):
        return bool((abs(first * second - 1) <= tolerance).all())


def _old_constant_is(value: float) -> Callable[[RuleShape], object]:
    return lambda shape: (shape.old.value() == value).all()


def _is_masking(shape: RuleShape) -> bool:
    mask = shape.new.operand(0)
    zero = constant_behind(shape.new.program, shape.new.operand(2))
    converts = [each for each in map(shape.old.operand, (0, 1)) if opcode(each) == "convert"]
    sources = [shape.old.program.instrs[each.operands[0].name] for each in converts]
    return bool(zero and (value_of(zero) == 0).all()) and _dtype(mask) == "pred" and "pred" in map(_dtype, sources)


def _sinks(shape: RuleShape) -> bool:
    """Whether elementwise ops that read a reshape, a transpose or a broadcast are now followed by one."""
    old, new = shape.old, shape.new
    read = {old.program.instrs[name].op for instr in old.spelled for name, _ in instr.operands}
    olds, news = ([instr for instr in side.spelled if instr.op != new.head.op] for side in (old, new))
    is_same_work = [instr.op for instr in olds] == [instr.op for instr in news] and old.head in olds
    return is_same_work and new.head.op in read and all(ops.has(each, Trait.ELEMENTWISE) for each in olds)


def _shrinks(shape: RuleShape) -> bool:
    """Whether an elementwise op is now computed on fewer elements. Other rewrites may have moved its broadcasts."""
    old, new = shape.old.head, shape.new.operand()
    if new.op == "reshape":
        new = shape.new.program.instrs[new.operands[0].name]
    sizes = [getattr(each.type, "size", None) or 0 for each in (old, new)]
    return old.op == new.op and ops.has(old, Trait.ELEMENTWISE) and sizes[1] < sizes[0]


def _is_element_of_new_tuple(shape: RuleShape) -> bool:
    """If the element is read from another tuple, that read takes the name of the op that it replaces."""
    whole, new = shape.old.operand(), shape.new
    if whole.op != "tuple" or not new.spelled:
        return opcode(whole) == "tuple"
    elements = [shape.old.program.instrs[name] for name, _ in whole.operands[element_index(shape.old.head) :][:1]]
    return any((each.op, each.attrs) == (new.head.op, new.head.attrs) for each in elements)


def _overwrites_all(shape: RuleShape) -> bool:
    return len(shape.old.head.operands) > 1 and same_shapes(shape.old.head, shape.old.operand(1))


def _others_are(term: RuleSide, sole: str, *others: str) -> bool:
    """Whether a side has one op of the first kind, and otherwise only the other kinds."""
    return [instr.op for instr in term.spelled if instr.op not in others] == [sole]


def _only_wrapped_in(*wrappers: str) -> Callable[[RuleShape], object]:
    def holds(shape: RuleShape) -> bool:
        old, new = shape.old, shape.new
        return len(old.spelled) == 1 < len(new.spelled) and _others_are(new, old.head.op, *wrappers)

    return holds


def _is_matrix_product(shape: RuleShape) -> bool:
    if not _only_wrapped_in("reshape", "transpose")(shape):
        return False
    dot = next(instr for instr in shape.new.spelled if instr.op == "dot")
    batch, summed = (len(attribute(dot, key, ())) for key in ("lhs_batch_dims", "lhs_contracting_dims"))
    return summed == 1 and (getattr(dot.type, "rank", None) or 0) <= batch + 2


def _repacks(shape: RuleShape) -> bool:
    parts = [shape.old.operand(index) for index in range(len(shape.old.head.operands))]
    indices = [part.attrs.get("index") if part.op == "get-tuple-element" else None for part in parts]
    return indices == list(map(str, range(len(parts)))) and len({part.operands for part in parts}) == 1


def _is_scatter_into_zeros(shape: RuleShape) -> bool:
    program = shape.old.program
    scatters = [each for each in shape.old.inputs if each.op == "scatter" == shape.new.head.op]
    starts = (constant_behind(program, program.instrs[each.operands[0].name]) for each in scatters)
    return any(start and (value_of(start) == 0).all() for start in starts)


def _is_uniform(shape: RuleShape) -> bool:
    return getattr(shape.old.constants[0].type, "size", None) == 1 and (shape.old.value() == shape.new.value()).all()


def _is_in_4d(shape: RuleShape) -> bool:
    inner = (instr for instr in shape.new.spelled if instr.op == shape.old.head.op)
    return bool(_only_wrapped_in("tfl.reshape")(shape)) and getattr(next(inner).type, "rank", None) == 4


def _is_pointwise(shape: RuleShape) -> bool:
    if not _others_are(shape.new, "tfl.conv_2d", "tfl.reshape"):
        return False
    convolution = next(instr for instr in shape.new.spelled if instr.op == "tfl.conv_2d")
    kernel = shape.new.program.type_of(convolution.operands[1])
    return (getattr(kernel, "shape", None) or ())[1:3] == (1, 1)


def _compares_with_zero(shape: RuleShape) -> bool:
    return bool(shape.new.constants) and (shape.new.value() == 0).all()


_MOVE = "(?:reshape|transpose|broadcast)"
_CHAIN = rf"(?:{_MOVE}<)+"

# fmt: off
RULES = (
    # Arithmetic
    KnownRule("divide<x, c> → multiply<x, c>", "divide by a constant → multiply by its reciprocal", _is_reciprocal),
    KnownRule("divide<x, broadcast<y>> → multiply<x, broadcast<divide<c, y>>>",
              "divide by a broadcast → multiply by the broadcast reciprocal", lambda s: (s.new.value() == 1).all()),
    KnownRule("divide<x, sqrt<y>> → multiply<x, rsqrt<y>>", "divide by a square root → multiply by rsqrt"),
    KnownRule("divide<x, rsqrt<y>> → multiply<x, sqrt<y>>", "divide by rsqrt → multiply by the square root"),
    KnownRule("divide<c, sqrt<x>> → (multiply<c, rsqrt<x>>|rsqrt<x>)", "divide by a square root → multiply by rsqrt"),
    KnownRule("divide<divide<x, y>, z> → divide<x, multiply<y, z>>", "two divisions → one division by a product"),
    KnownRule("divide<x, divide<y, z>> → divide<multiply<x, z>, y>", "divide by a quotient → multiply, then divide"),
    KnownRule("divide<x, exponential<y>> → multiply<x, exponential<negate<y>>>",
              "divide by exp(y) → multiply by exp(-y)"),
    KnownRule("multiply<exponential<x>, exponential<y>> → exponential<add<x, y>>",
              "product of exponentials → exponential of the sum"),
    KnownRule("subtract<x, c> → add<x, (negate<c>|broadcast<negate<c>>)>", "subtract a constant → add its negative",
              lambda s: np.array_equal(s.old.value(), s.new.value())),
    KnownRule("subtract<x, c> → add<x, c>", "subtract a constant → add its negative",
              lambda s: np.array_equal(s.old.value(), -s.new.value())),
    KnownRule(r"(add|multiply)<\1<x, c>, c> → \1<x, (c|\1<c, c>|broadcast<\1<c, c>>)>",
              "{old} with two constants in turn → combine the constants first"),
    KnownRule(r"([\w-]+)<c, x> → \1<x, c>", "put the constant operand of {an_old} last"),
    KnownRule("power<x, c> → multiply<x, x>", "square by a power → multiply by itself", _old_constant_is(2)),
    KnownRule("power<x, c> → divide<c, x>", "power of -1 → reciprocal", _old_constant_is(-1)),
    KnownRule("power<x, c> → sqrt<x>", "power of 0.5 → square root", _old_constant_is(0.5)),
    KnownRule("chlo.square<x> → multiply<x, x>", "square → multiply by itself"),
    KnownRule(r"compare<compare<(\w), (\w)>, c> → compare<\1, \2>", "comparison of a comparison → one comparison"),
    KnownRule("log<exponential<x>> → x", "remove the logarithm of an exponential"),
    KnownRule(r"(negate|not)<\1<x>> → x", "remove two negations that cancel out"),
    KnownRule(r"multiply<.*> → select<\w, \w, c>", "multiply by a boolean mask → select between the value and 0",
              _is_masking),
    KnownRule("add<x, y> → [xy]", "add to a scatter into zeros → scatter into the other operand",
              _is_scatter_into_zeros),
    # Constants
    KnownRule(r"(?:reshape|transpose|broadcast|slice|reverse)<c> → (broadcast<c>|c)",
              "{old} of a repeated constant → the constant in the new shape", _is_uniform),
    KnownRule(r".*> → c", "fold {an_old} of constants into a constant",
              lambda s: s.reads_only_constants and s.old.head.operands),
    # Data movement
    KnownRule(r"(reshape|transpose|broadcast|slice|convert|bitcast|copy|abs)<(?:\1<)+x>+ → \1<x>",
              "several {olds} → one"),
    KnownRule("reshape<((reshape|transpose)<)+x>+ → reshape<x>", "a chain of reshapes and transposes → one reshape"),
    KnownRule(rf"{_CHAIN}x>+ → broadcast<x>", "a broadcast that is reshaped or transposed → one broadcast",
              lambda s: len({each.op for each in s.old.spelled}) > 1 and "broadcast" in map(opcode, s.old.spelled)),
    KnownRule(rf"{_CHAIN}iota<>>+ → iota<>", "an iota that is broadcast or reshaped → an iota of the new shape"),
    KnownRule(rf"iota<> → {_CHAIN}iota<>>+", "iota → an iota of another shape, broadcast or reshaped"),
    KnownRule(r"[\w-]+<x> → bitcast<x>", "{old} → bitcast, which moves no data"),
    KnownRule(r"(reshape|transpose)<x> → (bitcast<copy<x>>|copy<bitcast<x>>)",
              "{old} → a bitcast, and a copy that moves the data"),
    KnownRule("transpose<bitcast<x>> → bitcast<x>", "a bitcast and a transpose that moves no data → one bitcast"),
    KnownRule("(transpose|broadcast)<x> → reshape<x>", "{an_old} that moves no element → reshape"),
    KnownRule("reduce<x, c> → reshape<x>", "reduce over dimensions of size 1 → reshape"),
    KnownRule("dynamic-slice<x(, c)+> → slice<x>", "dynamic-slice at a constant position → slice"),
    KnownRule(f".* → {_MOVE}<.*", "move a {new} from before an elementwise op to after it", _sinks),
    KnownRule(".* → broadcast<.*", "move a broadcast from before an elementwise op to after it", _shrinks),
    KnownRule("reduce<reshape<x>, c> → reshape<reduce<x, c>>", "move a reshape from before a reduce to after it"),
    KnownRule("dynamic-update-slice<.*", "update of a whole array → the update itself", _overwrites_all,
              drops_operands=True),
    KnownRule("get-tuple-element<.*", "element of a tuple that was just built → the value itself",
              _is_element_of_new_tuple, drops_operands=True),
    KnownRule(r"tuple<.*> → \w", "unpack and repack a tuple → the tuple itself", _repacks),
    # Dots, convolutions and reductions
    KnownRule(r"transpose<dot<x, (\w)>> → dot<\1, x>", "transpose of a dot → the dot with its operands swapped"),
    KnownRule("dot<.*", "general dot → matrix product, with transposes and reshapes around it", _is_matrix_product),
    KnownRule("dot<.*", "dot with nothing to sum → elementwise multiply",
              lambda s: _others_are(s.new, "multiply", "broadcast", "reshape", "transpose")),
    KnownRule(r"dot<\w, \w> → reduce<multiply<.*", "dot → multiply, then sum"),
    KnownRule("convolution<.*", "convolution → the same with its dimensions in another order, between transposes",
              _only_wrapped_in("transpose")),
    KnownRule("reduce<x, c> → reduce<(reduce-window<)+x(, c>)+", "one long reduction → a tree of short ones"),
    KnownRule("(gather|scatter)<.*", "{old} → the same in a simpler form, between reshapes",
              _only_wrapped_in("reshape", "transpose")),
    KnownRule(".*convert<.*", "compute {an_old} in another element type, between converts",
              _only_wrapped_in("convert")),
    # The built-in patterns. Other lowerings are titled by the ops that they make.
    KnownRule(r"tfl\.(slice|concatenation)<.*", "{old} → the same in four dimensions, between reshapes", _is_in_4d),
    KnownRule(r"tfl\.fully_connected<.*", "fully connected layer → 1×1 convolution between reshapes", _is_pointwise),
    KnownRule(r"(tfl\.\w+)<x, (y|c), (tfl\.no_value<>|\w)> → \1<x, \2, c>",
              "give {an_old} with no bias a bias of zeros",
              lambda s: s.old.operand(2).op == "tfl.no_value" and (s.new.value(-1) == 0).all()),
    KnownRule(r"tfl\.pack<(.*)> → tfl\.reshape<tfl\.concatenation<\1>, c>", "pack → concatenate, then reshape"),
    KnownRule(r"tfl\.squared_difference<(.*)> → tfl\.mul<tfl\.sub<\1>, tfl\.sub<\1>>",
              "squared difference → subtract, then multiply the difference by itself"),
    KnownRule(r"tfl?\.[Rr]elu<x> → [\w.]*maximum<x, .*", "ReLU → maximum with 0", _compares_with_zero),
    KnownRule(r"(tf\.LeakyRelu|tfl\.leaky_relu)<x> → select<[\w.]*compare<x, .*, x, [\w.]*multiply<x, .*",
              "leaky ReLU → select between x and x times the slope"),
)
# fmt: on
