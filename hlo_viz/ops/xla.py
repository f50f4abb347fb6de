"""The rows of XLA's ops: HLO, StableHLO, MHLO, CHLO and Shardy, and the MLIR ops that hold them together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hlo_viz.ir.dialects import CONSTANT_OPS
from hlo_viz.ops import attributes as a
from hlo_viz.ops.definition import Form, Op, TypeRule
from hlo_viz.ops.definition import Trait as T
from hlo_viz.ops.type_rules import xla as rules
from hlo_viz.ops.type_rules.xla import ANY, BITS, FLOAT, INEXACT, INTEGER, NUMBER, same_type

ROWS: list[Op] = []
_UNARY = same_type(1, NUMBER)


def op(opcode: str, doc: str, *traits: T, rule: TypeRule | None = None, mlir: str | None = None, **fields: Any) -> Op:
    """Adds a row. `mlir` lists its MLIR names, which by default are the opcode's in StableHLO and in MHLO."""
    name = opcode.replace("-", "_")
    spellings = (
        mlir.split() if mlir is not None else [opcode] if "." in opcode else [f"stablehlo.{name}", f"mhlo.{name}"]
    )
    ROWS.append(Op(opcode, tuple(spellings), doc, frozenset(traits), rule, **fields))
    return ROWS[-1]


def variant(row: Op, mlir: str, form: Form | None = None, *attributes: a.Attribute) -> None:
    """Adds an MLIR op that is a special case of `row`, with attributes and a syntax of its own."""
    ROWS.append(replace(row, spellings=tuple(mlir.split()), form=form, attributes=attributes, defaults={}))


def elementwise(opcode: str, doc: str, rule: TypeRule | None, *traits: T, **fields: Any) -> Op:
    return op(opcode, doc, T.ELEMENTWISE, *traits, rule=rule, **{"form": "same", **fields})


def function(opcode: str, doc: str, *traits: T, operands: int = 1, **fields: Any) -> Op:
    """Adds an elementwise function of floats that backends approximate."""
    return elementwise(opcode, doc, same_type(operands, INEXACT), T.APPROXIMATE, *traits, **fields)


def chlo(name: str, doc: str, *traits: T, in_hlo: bool = False, rule: TypeRule | None = _UNARY) -> None:
    """Adds one of CHLO's elementwise ops, which StableHLO lacks. HLO has some of them as well."""
    elementwise(f"chlo.{name}", doc, rule, *traits, form="arrow")
    if in_hlo:
        elementwise(name, doc, rule, *traits, mlir="")


def chlo_function(name: str, doc: str, *traits: T, **fields: Any) -> None:
    """Adds one of CHLO's functions of floats, which backends approximate."""
    chlo(name, doc, T.APPROXIMATE, *traits, **fields)


_WHOLE = (T.DISCONTINUOUS, T.ROUNDS_TO_WHOLE)
_COPIES = (T.MOVES, T.EXACT)
_NEAREST = "Rounds each element to the nearest whole number."
_BROADCAST = (
    "Repeats its operand along new dimensions. The listed dimensions say where the operand's own go in the result."
)
_RESHAPE = "The same elements in the same order, with another shape."
_TOP_K = "The k largest elements, and their indices."
_RAGGED = "A matrix product in which groups of rows, of varying sizes, each meet a matrix of their own."
_RANDOM, _HOST = "draws random numbers", "exchanges data with the host or another device"
_COLLECTIVE: dict[str, Any] = {"run_time_only": "combines values from several devices"}
_DEVICE: dict[str, Any] = {"form": "result", "run_time_only": "depends on which device runs it"}

# fmt: off
# Structure
op("parameter", "An input of the computation that it is in.", T.STRUCTURE, mlir="argument")
op("constant", "A value written into the program.", T.STRUCTURE, T.EXACT,
   mlir=" ".join(["stablehlo.constant", *sorted(CONSTANT_OPS - {"constant", "stablehlo.constant"})]))
op("return", "Hands its operands back as the results of the function or region.", T.STRUCTURE,
   mlir="func.return stablehlo.return mhlo.return", form="operands")
op("tuple", "Bundles several values as one. It copies nothing.", T.STRUCTURE, rule=rules.make_tuple)
op("get-tuple-element", "Takes one value out of a tuple.", T.STRUCTURE,
   rule=rules.tuple_element, attributes=(a.INDEX,), positional=("index",))
op("iota", "Counts 0, 1, 2, … along one dimension, without storing an array.",
   rule=rules.iota, form="result", attributes=(a.IOTA_DIMENSION,))
op("chlo.constant_like", "A constant with the same shape as its operand, whatever that turns out to be. It reads the "
   "operand's shape, never its values.", T.EXACT,
   rule=rules.constant_like, attributes=(a.Attribute("value", label="= "),))

# Arithmetic
elementwise("add", "Adds, element by element.", same_type(2, ANY), T.COMMUTATIVE, T.ROUNDED_ONCE, T.OVERFLOWS)
elementwise("subtract", "Subtracts operand 1 from operand 0, element by element.", same_type(2, NUMBER),
            T.ROUNDED_ONCE, T.OVERFLOWS)
elementwise("multiply", "Multiplies, element by element.",
            same_type(2, ANY), T.COMMUTATIVE, T.ROUNDED_ONCE, T.OVERFLOWS)
elementwise("divide", "Divides operand 0 by operand 1, element by element. Integers round towards zero.",
            same_type(2, NUMBER), T.ROUNDED_ONCE, T.APPROXIMATE_ON_GPU, T.OVERFLOWS)
elementwise("fma", "Operand 0 times operand 1, plus operand 2: a fused multiply-add.",
            same_type(3, NUMBER), T.OVERFLOWS)
elementwise("remainder", "What is left after division. It has the sign of operand 0.", same_type(2, NUMBER), *_WHOLE)
elementwise("power", "Raises operand 0 to the power of operand 1.", same_type(2, NUMBER),
            T.APPROXIMATE, T.PARTIAL, T.OVERFLOWS)
elementwise("maximum", "The larger of each pair of elements.", same_type(2, ANY), T.COMMUTATIVE, T.EXACT)
elementwise("minimum", "The smaller of each pair of elements.", same_type(2, ANY), T.COMMUTATIVE, T.EXACT)
elementwise("clamp", "Keeps operand 1 between operands 0 and 2.", rules.clamp, T.EXACT)
elementwise("negate", "Flips the sign of each element.", same_type(1, NUMBER), T.EXACT)
elementwise("abs", "The magnitude of each element.", rules.real_part, T.EXACT)
elementwise("sign", "-1, 0 or 1, by each element's sign.", same_type(1, NUMBER), T.DISCONTINUOUS)
elementwise("floor", "Rounds each element down.", same_type(1, FLOAT), *_WHOLE)
elementwise("ceil", "Rounds each element up.", same_type(1, FLOAT), *_WHOLE)
elementwise("round-nearest-afz", f"{_NEAREST} A half goes away from zero.", same_type(1, FLOAT), *_WHOLE)
elementwise("round-nearest-even", f"{_NEAREST} A half goes to the even one.", same_type(1, FLOAT), *_WHOLE)
elementwise("complex", "Makes complex numbers of real and imaginary parts.", None, T.EXACT, form=None)
elementwise("real", "The real part of each element.", rules.real_part, T.EXACT)
elementwise("imag", "The imaginary part of each element.", rules.real_part, T.EXACT)

# Functions
function("exponential", "e to the power of each element.", T.OVERFLOWS)
function("exponential-minus-one", "exp(x) - 1, accurate near 0.", T.OVERFLOWS)
function("exp2", "2 to the power of each element.", T.OVERFLOWS)
function("log", "The natural logarithm of each element.", T.PARTIAL, T.FROM_ZERO)
function("log2", "The base-2 logarithm of each element.", T.PARTIAL, T.FROM_ZERO)
function("log-plus-one", "log(1 + x), accurate near 0.", T.PARTIAL)
function("sqrt", "The square root of each element.", T.ROUNDED_ONCE, T.APPROXIMATE_ON_GPU, T.PARTIAL, T.FROM_ZERO)
function("rsqrt", "One over the square root of each element.", T.PARTIAL, T.FROM_ZERO)
function("cbrt", "The cube root of each element.")
function("logistic", "1 / (1 + exp(-x)) of each element, between 0 and 1.")
function("tanh", "The hyperbolic tangent of each element, between -1 and 1.")
function("sine", "The sine of each element.")
function("cosine", "The cosine of each element.")
function("tan", "The tangent of each element.")
function("atan2", "The angle of the point whose y is operand 0 and whose x is operand 1.", operands=2)
chlo("square", "Each element times itself.", T.ROUNDED_ONCE, T.OVERFLOWS)
chlo_function("tan", "The tangent of each element.")
chlo_function("asin", "The angle that has each element as its sine.", T.PARTIAL, in_hlo=True)
chlo_function("acos", "The angle that has each element as its cosine.", T.PARTIAL, in_hlo=True)
chlo_function("atan", "The angle that has each element as its tangent.")
chlo_function("sinh", "The hyperbolic sine of each element.", T.OVERFLOWS, in_hlo=True)
chlo_function("cosh", "The hyperbolic cosine of each element.", T.OVERFLOWS, in_hlo=True)
chlo_function("asinh", "The inverse of the hyperbolic sine, of each element.", in_hlo=True)
chlo_function("acosh", "The inverse of the hyperbolic cosine, of each element.", T.PARTIAL, in_hlo=True)
chlo_function("atanh", "The inverse of the hyperbolic tangent, of each element.", T.PARTIAL, in_hlo=True)
chlo_function("erf", "The error function of each element.", in_hlo=True)
chlo_function("erfc", "1 - erf(x), accurate for large x.")
chlo_function("erf_inv", "The inverse of the error function, which turns uniform random numbers into normal ones.",
              T.PARTIAL)
chlo_function("lgamma", "The logarithm of the gamma function's magnitude.")
chlo_function("digamma", "The derivative of the logarithm of the gamma function.")
chlo_function("polygamma", "A derivative of the digamma function at operand 1. Operand 0 is its order.", rule=None)
chlo_function("zeta", "The Hurwitz zeta function of each pair of elements.", rule=None)
chlo_function("bessel_i1e", "The modified Bessel function of order 1, scaled by exp(-|x|).", rule=None)
chlo("conj", "The complex conjugate of each element.", rule=None)
chlo("next_after", "The float next to operand 0, in the direction of operand 1.", rule=None)
chlo("mulhi", "The high half of the bits of each product.", T.COMMUTATIVE, in_hlo=True, rule=same_type(2, INTEGER))
chlo("is_inf", "True where an element is infinite.", rule=None)
chlo("is_pos_inf", "True where an element is plus infinity.", rule=None)
chlo("is_neg_inf", "True where an element is minus infinity.", rule=None)

# Bits, comparisons and conversions
elementwise("and", "Bitwise and, which is logical and for booleans.", same_type(2, BITS), T.COMMUTATIVE)
elementwise("or", "Bitwise or, which is logical or for booleans.", same_type(2, BITS), T.COMMUTATIVE)
elementwise("xor", "Bitwise exclusive or.", same_type(2, BITS), T.COMMUTATIVE)
elementwise("not", "Flips every bit.", same_type(1, BITS))
elementwise("shift-left", "Shifts the bits of operand 0 left by operand 1 places.", same_type(2, INTEGER))
elementwise("shift-right-logical", "Shifts the bits of operand 0 right by operand 1 places, and fills with zeros.",
            same_type(2, INTEGER))
elementwise("shift-right-arithmetic", "Shifts the bits of operand 0 right by operand 1 places, and keeps its sign.",
            same_type(2, INTEGER))
elementwise("popcnt", "The number of bits that are set in each element.", same_type(1, INTEGER))
elementwise("count-leading-zeros", "The number of zero bits above each element's highest set bit.",
            same_type(1, INTEGER))
elementwise("is-finite", "True where an element is neither infinite nor NaN.",
            rules.predicate, T.EXACT, form="function")
elementwise("compare", "Compares two arrays element by element, giving booleans. The direction says how: GT is greater "
            "than, EQ is equal.", rules.compare, T.DISCONTINUOUS,
            form=None, attributes=(a.DIRECTION,), positional=("direction",), operand_count=2)
elementwise("select", "Takes each element from operand 1 where operand 0 is true, and from operand 2 elsewhere. Both "
            "are computed.", rules.select, *_COPIES, form=None)
elementwise("convert", "Converts each element to another type.", rules.convert, T.REARRANGES, T.OVERFLOWS, *_WHOLE,
            positional=("dtype",))
elementwise("bitcast-convert", "Reads the same bits as another element type.", None, T.EXACT, form="function")
elementwise("reduce-precision", "Rounds each element as a narrower float type would.", None, T.EXACT, T.OVERFLOWS,
            form=None)
elementwise("map", "Applies its body to the elements at each position of its operands.", None, form=None)
op("stochastic-convert", "Converts each element, and rounds it up or down as the random operand 1 decides.", mlir="")
op("uniform-quantize", "Turns floats into integers, by the scale and zero point in the result's type.", form="same")
op("uniform-dequantize", "Turns quantized integers into the floats that they stand for.", form="same")

for _name in (
    "add", "and", "atan2", "complex", "divide", "maximum", "minimum", "multiply", "next_after", "or", "polygamma",
    "power", "remainder", "shift_left", "shift_right_arithmetic", "shift_right_logical", "subtract", "xor", "zeta",
):
    _rule = None if _name == "complex" else rules.broadcasting
    op(f"chlo.broadcast_{_name}", "", T.BROADCASTING, rule=_rule, form="function")
op("chlo.broadcast_compare", "", T.BROADCASTING, rule=rules.broadcast_compare, form="function")
op("chlo.broadcast_select", "", T.BROADCASTING, rule=rules.broadcast_select, form="function")

# Data movement
variant(
    op("broadcast", _BROADCAST, T.REPEATS, *_COPIES, rule=rules.broadcast, form="function",
       mlir="stablehlo.broadcast_in_dim mhlo.broadcast_in_dim", attributes=(a.BROADCAST_DIMENSIONS,),
       defaults={"dimensions": []}),
    "stablehlo.broadcast mhlo.broadcast", "function", a.BROADCAST_SIZES,
)
op("reshape", _RESHAPE, T.REARRANGES, *_COPIES, rule=rules.reshape, form="function", positional=("shape",))
op("transpose", "Reorders the dimensions: dimension i of the result is dimension perm[i] of the operand.", T.REARRANGES,
   *_COPIES, rule=rules.transpose, form="function", attributes=(a.PERMUTATION,), positional=("permutation",))
op("bitcast", "The same bytes in memory, seen with another shape or layout. It costs nothing.", T.REARRANGES, mlir="")
op("copy", "Copies an array to a new buffer, perhaps in another layout.",
   T.REARRANGES, T.IDENTITY, rule=rules.copy, mlir="")
op("slice", "Cuts a block out of an array.", *_COPIES,
   rule=rules.static_slice, attributes=a.SLICE, positional=("start_indices", "limit_indices", "strides"))
op("dynamic-slice", "Cuts out a block whose start is known only at run time.", *_COPIES,
   rule=rules.dynamic_slice, form="function", attributes=(a.SLICE_SIZES,))
op("dynamic-update-slice", "Operand 0, with operand 1 written over it at a position known only at run time.", *_COPIES,
   rule=rules.dynamic_update_slice, form="function")
op("concatenate", "Joins arrays end to end along one dimension.", *_COPIES,
   rule=rules.concatenate, form="function", attributes=(a.DIMENSION,), positional=("dimension",))
op("pad", "Surrounds an array with a filler value.", *_COPIES, rule=rules.pad, form="function", attributes=a.PADDING)
op("reverse", "Reverses the order of elements along some dimensions.", *_COPIES,
   rule=rules.reverse, form="same", attributes=(a.DIMENSIONS,), positional=("dimensions",))
op("gather", "Looks up slices of operand 0 at the indices in operand 1, as x[indices] does.", *_COPIES,
   rule=rules.gather, dimension_numbers="gather")
op("torch-index-select", "Looks up slices of operand 0 along one dimension, at the indices in operand 1.")
op("sort", "Sorts along one dimension, by the comparison in its body. Further operands move along with the first.",
   *_COPIES, body_roles=("comparator",))
op("topk", _TOP_K, T.EXACT, mlir="", attributes=(a.K,))
op("chlo.top_k", _TOP_K, T.EXACT, rule=rules.top_k, attributes=(a.K,))

# Shapes that are known only at run time
op("get-dimension-size", "The size of one dimension, which for a bounded one is known only at run time.",
   rule=rules.dimension_size, form="function", attributes=(a.DIMENSION,))
op("set-dimension-size", "Declares that only the first so many elements along a dimension count.",
   form="function", attributes=(a.DIMENSION,))
op("dynamic-broadcast-in-dim", _BROADCAST, T.REPEATS, T.TAKES_SHAPE, form="function",
   attributes=(a.BROADCAST_DIMENSIONS,))
op("dynamic-reshape", _RESHAPE, T.TAKES_SHAPE, form="function")
op("dynamic-iota", "An iota whose shape is an operand.", T.TAKES_SHAPE, form="function", attributes=(a.IOTA_DIMENSION,))
op("dynamic-pad", "A pad whose amounts of padding are operands.", T.TAKES_SHAPE, form="function")
op("dynamic-gather", "A gather whose slice sizes are an operand.", T.TAKES_SHAPE, dimension_numbers="gather")
op("dynamic-conv", "A convolution whose padding is an operand.", T.TAKES_SHAPE)
op("real-dynamic-slice", "A slice whose starts, limits and strides are all operands.", T.TAKES_SHAPE, form="function")
op("shape.shape_of", "The sizes of its operand's dimensions.", form="arrow")
op("tensor.cast", "Its operand, with a type that says more or less about its shape.", T.IDENTITY)

# Reductions and linear algebra
op("reduce", "Folds some dimensions away by combining their elements with its body, as a sum or a maximum does.",
   T.REDUCTION, T.OVERFLOWS, rule=rules.reduce, attributes=(a.DIMENSIONS,))
op("reduce-window", "Combines the elements in each position of a sliding window, as pooling does.",
   T.REDUCTION, T.OVERFLOWS, rule=rules.reduce_window)
op("scatter", "Combines updates into an array at given indices, as x.at[indices].add(updates) does.",
   T.REDUCTION, T.OVERFLOWS, dimension_numbers="scatter")
op("select-and-scatter", "The gradient of max pooling: sends each window's value to the element that was chosen.",
   body_keys=("select", "scatter"), body_roles=("select", "scatter"))
variant(
    op("dot", "A matrix product, in general form: it multiplies, and sums over the contracting dimensions.",
       T.CONTRACTION, T.OVERFLOWS,
       rule=rules.dot, mlir="stablehlo.dot_general mhlo.dot_general", dimension_numbers="dot"),
    "stablehlo.dot mhlo.dot", "function", a.PRECISION,
)
op("convolution", "Slides a kernel over its input and takes a dot product at each position.",
   T.CONTRACTION, T.OVERFLOWS,
   rule=rules.convolution, dimension_numbers="conv", defaults={"batch_group_count": 1, "feature_group_count": 1})
op("ragged-dot", _RAGGED, mlir="")
op("chlo.ragged_dot", _RAGGED)
op("einsum", "A sum of products of two arrays, in the notation of numpy.einsum.",
   form="function", attributes=(a.Attribute("einsum_config", keyword="config"),))
op("unary-einsum", "Sums or reorders the dimensions of one array, in the notation of numpy.einsum.")
op("fft", "The discrete Fourier transform, or its inverse, over the last dimensions.",
   form="function", attributes=(a.FFT_TYPE, a.Integers("fft_length", keyword="length")))
op("cholesky", "Factors a positive definite matrix as a triangular matrix times its own transpose.",
   form="same", attributes=(a.Attribute("lower", keyword="lower", optional=True),))
op("triangular-solve", "Solves a system of linear equations whose matrix is triangular.")
op("batch-norm-inference", "Normalises each feature by a given mean and variance, and then scales and shifts it.")
op("batch-norm-training", "Normalises each feature by the batch's own mean and variance, and returns those too.")
op("batch-norm-grad", "The gradients of batch-norm-training.")

# Calls and control flow
op("call", "Runs another computation on its operands.", T.CALL, mlir="func.call stablehlo.composite mhlo.composite")
op("func.call_indirect", "Runs the function that is its first operand.", T.EFFECTS)
op("fusion", "Several ops compiled as one loop or kernel. What is inside never goes to memory.", T.CALL,
   mlir="", body_keys=("calls",))
op("while", "Runs its body for as long as its condition holds, carrying a tuple of values from one iteration to "
   "the next.", T.CONTROL_FLOW, body_keys=("condition", "body"), body_roles=("condition", "body"),
   run_time_only="is a loop, which may run for any length of time")
op("conditional", "Runs one of its branches, chosen by operand 0.", T.CONTROL_FLOW,
   mlir="stablehlo.case stablehlo.if mhlo.case mhlo.if", body_keys=("branch_computations",))
op("custom-call", "Calls code outside XLA, such as a library routine. The compiler knows nothing of what it computes.",
   attributes=(a.CALL_TARGET,), body_keys=("called_computations",))
op("async-start", "Starts its body, which then runs while other ops do.", body_keys=("calls",))
op("async-update", "Advances the work that an async-start began.", mlir="", body_keys=("calls",))
op("async-done", "Waits for the work that an async-start began, and gives its result.", body_keys=("calls",))
op("opt-barrier", "Passes its operands on unchanged, and stops the optimiser from looking through it.", T.IDENTITY,
   mlir="stablehlo.optimization_barrier mhlo.optimization_barrier")
op("add-dependency", "Operand 0, once the side effects that operand 1 stands for have happened.", T.IDENTITY, mlir="")
op("domain", "Its operand, unchanged. It marks the edge of a region that has one sharding.", T.IDENTITY, mlir="")

# Randomness and side effects
op("rng", "Draws random numbers, other ones on every run.", T.EFFECTS,
   form="function", attributes=(a.RNG_DISTRIBUTION,), run_time_only=_RANDOM)
op("rng-bit-generator", "Makes random bits from a state, and returns the next state.",
   form="function", attributes=(a.RNG_ALGORITHM,), run_time_only=_RANDOM)
op("rng-get-and-update-state", "Reads the global random state, and advances it.", T.EFFECTS, mlir="",
   run_time_only=_RANDOM)
op("after-all", "Makes a token, which orders side effects.", form="same", run_time_only="orders side effects")
op("create-token", "Makes a token, which orders side effects.", form="result", run_time_only="orders side effects")
op("infeed", "Reads data that the host sends while the program runs.", T.EFFECTS, run_time_only=_HOST)
op("outfeed", "Sends data to the host while the program runs.", T.EFFECTS, run_time_only=_HOST)
op("send", "Sends an array to the host or to another device.", T.EFFECTS, run_time_only=_HOST)
op("recv", "Receives an array from the host or from another device.", T.EFFECTS, run_time_only=_HOST)
op("send-done", "Waits until a send has finished.", T.EFFECTS, mlir="", run_time_only=_HOST)
op("recv-done", "Waits until a recv has finished, and gives the array.", T.EFFECTS, mlir="", run_time_only=_HOST)

# Several devices
op("all-reduce", "Combines an array across devices, and gives each the result.",
   T.ACROSS_DEVICES, T.REDUCTION, **_COLLECTIVE)
op("reduce-scatter", "Combines an array across devices, and gives each a share of the result.",
   T.ACROSS_DEVICES, T.REDUCTION, **_COLLECTIVE)
op("collective-reduce", "Combines an array across devices, and gives one of them the result.",
   T.ACROSS_DEVICES, **_COLLECTIVE)
op("cross-replica-sum", "Adds an array up across replicas.", T.ACROSS_DEVICES,
   mlir="stablehlo.cross-replica-sum mhlo.cross-replica-sum", **_COLLECTIVE)
op("all-gather", "Joins every device's share, and gives each the whole.", T.ACROSS_DEVICES, T.EXACT, **_COLLECTIVE)
op("all-to-all", "Every device sends a different piece to every other.", T.ACROSS_DEVICES, T.EXACT, **_COLLECTIVE)
op("ragged-all-to-all", "An all-to-all whose pieces differ in size.", T.ACROSS_DEVICES, mlir="", **_COLLECTIVE)
op("collective-broadcast", "Sends one device's array to the others.", T.ACROSS_DEVICES, T.EXACT, **_COLLECTIVE)
op("collective-permute", "Sends each device's array to one other device.", T.ACROSS_DEVICES, T.EXACT, **_COLLECTIVE)
op("partition-id", "The number of the partition that is running.", T.ACROSS_DEVICES, **_DEVICE)
op("replica-id", "The number of the replica that is running.", **_DEVICE)
# Shardy's ops count as having effects, because a sharding that nothing uses still affects the shardings around it.
op("sdy.sharding_constraint", "Its operand, unchanged, with a demand on how that is split among devices.",
   T.IDENTITY, T.EFFECTS)
op("sdy.reshard", "Its operand, split among devices in another way.", T.IDENTITY, T.EFFECTS)
op("sdy.data_flow_edge", "Its operand, unchanged. It holds the sharding of a value of a loop or branch.",
   T.IDENTITY, T.EFFECTS)
op("sdy.manual_computation", "Runs its body on each device's own share of the operands. It is what shard_map becomes.",
   T.SHARDING_REGION, T.EFFECTS)
op("sdy.named_computation", "A call whose body was copied in, so that shardings can pass through it.",
   T.SHARDING_REGION, T.EFFECTS)
op("sdy.return", "Hands its operands back as the results of the region.", T.EFFECTS, form="operands")
# fmt: on
