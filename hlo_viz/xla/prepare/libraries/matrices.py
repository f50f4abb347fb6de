"""What cuBLAS's matrix product and triangular solve compute."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hlo_viz.ops import libraries
from hlo_viz.xla.prepare.libraries.activations import activated
from hlo_viz.xla.prepare.libraries.stand_in import Array, StandIn, accumulator, braces, require


def matmul(e: StandIn) -> list[Array]:
    """`activation(alpha × a @ b + beta × c + bias)`. A second result, if it has one, is the activation's argument."""
    config, epilogue = libraries.settings(e.call), libraries.epilogue(e.call)
    require("dot_dimension_numbers" in config and len(e.operands) == 2 + bool(epilogue.addend) + epilogue.has_bias)
    dtype, shape = accumulator(e.result.dtype), e.result.shape
    operands, numbers = _with_batches(e, config["dot_dimension_numbers"])
    precision = config.get("precision_config", {})
    attrs = {key.replace("dimensions", "dims"): braces(axes) for key, axes in numbers.items() if axes}
    if "HIGHEST" in precision.get("operand_precision", ()):
        attrs["operand_precision"] = braces([each.lower() for each in precision["operand_precision"]])
    if (algorithm := precision.get("algorithm", "ALG_UNSET")) != "ALG_UNSET":
        attrs["algorithm"] = algorithm.removeprefix("ALG_").lower()
    total = e.scaled(e.op("dot", operands, dtype, shape, attrs), epilogue.scale)
    if epilogue.addend:
        total = e.elementwise("add", total, e.scaled(e.converted(e.operands[2], dtype), epilogue.addend))
    if epilogue.has_bias:
        total = e.elementwise("add", total, _bias(e, e.converted(e.operands[-1], dtype)))
    return [activated(e, total, epilogue.activation), *[total] * epilogue.keeps_argument]


def _with_batches(e: StandIn, given: Mapping[str, Sequence[str]]) -> tuple[list[Array], dict[str, list[int]]]:
    """The two matrices and their dimension numbers. cuBLAS reuses one that has no batch for the whole of the batch."""
    numbers = {key: list(map(int, axes)) for key, axes in given.items()}
    operands = e.operands[:2]
    keys = [(f"{side}_batch_dimensions", f"{side}_contracting_dimensions") for side in ("lhs", "rhs")]
    named = sum(len(numbers.get(key, ())) for pair in keys for key in pair)
    count = len(e.result.shape) - (sum(len(each.shape) for each in operands) - named)
    for index, (batch, contracting) in enumerate(keys):
        if count > 0 and not numbers.get(batch):
            shape = (*e.result.shape[:count], *operands[index].shape)
            operands[index] = e.broadcast(operands[index], shape, range(count, len(shape)))
            numbers[batch] = list(range(count))
            numbers[contracting] = [axis + count for axis in numbers.get(contracting, ())]
    return operands, numbers


def _bias(e: StandIn, bias: Array) -> Array:
    """The bias in the result's shape. It runs along the dimensions of the result that are innermost in memory."""
    own, results = e.operand_types[-1].minor_to_major, e.result_types[0].minor_to_major
    require(len(own) <= len(results))
    axes = [results[own.index(axis)] for axis in range(len(own))]
    # If XLA padded the matrices, it leaves the bias as it was, and cuts the padding off the result.
    return e.broadcast(e.padded(bias, [e.result.shape[axis] for axis in axes]), e.result.shape, axes)


def triangular_solve(e: StandIn) -> list[Array]:
    config = libraries.settings(e.call)
    attrs = {key: "true" for key in ("left_side", "lower", "unit_diagonal") if config.get(key)}
    attrs["transpose_a"] = config.get("transpose_a", "NO_TRANSPOSE")
    return [e.op("triangular-solve", e.operands, e.result.dtype, e.result.shape, attrs)]
