"""The library calls that XLA's GPU pipeline makes: which routine each one is, and what its settings ask for."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from hlo_viz.ir.program import Instr
from hlo_viz.ops.attributes import call_target


class Routine(Enum):
    """Each value is the routine's name in a picture, and the opcode of the op that does the same main work."""

    MATMUL = ("cuBLAS matmul", "dot")
    FP8_MATMUL = ("cuBLAS FP8 matmul", "dot")
    TRIANGULAR_SOLVE = ("cuBLAS triangular solve", "triangular-solve")
    CONVOLUTION = ("cuDNN convolution", "convolution")
    INPUT_GRADIENT = ("cuDNN input gradient", "convolution")
    KERNEL_GRADIENT = ("cuDNN kernel gradient", "convolution")
    CONVOLUTION_GRAPH = ("cuDNN convolution graph", "convolution")
    ATTENTION = ("cuDNN attention", "")
    NORM = ("cuDNN layer norm", "")
    SORT = ("CUB radix sort", "sort")
    TOP_K = ("top-k kernel", "topk")

    def __init__(self, label: str, like: str) -> None:
        self.label, self.like = label, like


_TARGETS = {
    Routine.MATMUL: r"__cublas\$(gemm|lt\$matmul)",
    Routine.FP8_MATMUL: r"__cublas\$lt\$matmul\$f8",
    Routine.TRIANGULAR_SOLVE: r"__cublas\$triangularSolve",
    Routine.CONVOLUTION: r"__cudnn\$conv(BiasActivation)?Forward",
    Routine.INPUT_GRADIENT: r"__cudnn\$convBackwardInput",
    Routine.KERNEL_GRADIENT: r"__cudnn\$convBackwardFilter",
    Routine.CONVOLUTION_GRAPH: r"__cudnn\$convForwardGraph",
    Routine.ATTENTION: r"__cudnn\$fmha.*",
    Routine.NORM: r"__cudnn\$norm",
    Routine.SORT: r"__cub\$DeviceRadixSort.*|xla\.gpu\.ext\.cub_sort_.*",
    Routine.TOP_K: r"(__gpu\$)?TopK",
}
_ACTIVATIONS = {
    "DEFAULT": "", "kNone": "", "RELU": "ReLU", "kRelu": "ReLU", "kRelu6": "ReLU6", "kLeakyRelu": "leaky ReLU",
    "kElu": "ELU", "GELU": "GELU", "SILU": "SiLU",
}  # fmt: skip
_MLIR_FLAG = re.compile(r"(\w+) = (true|false)")


class Epilogue(NamedTuple):
    """What a matrix product or a convolution does to its result before it stores it."""

    scale: complex = 1
    addend: float = 0
    """The factor of an array of the result's shape that is added. It is 0 if there is none."""
    has_bias: bool = False
    activation: str = ""
    """The activation function in the usual words, or else as XLA spells it."""
    keeps_argument: bool = False
    """Whether the activation's argument is a second result, for the backward pass."""


def routine_of(instr: Instr) -> Routine | None:
    return _routine(call_target(instr)) if instr.op == "custom-call" else None


def settings(instr: Instr) -> Mapping[str, Any]:
    """The part of a call's or a fusion's `backend_config` that says what it computes."""
    return _settings(instr.attrs.get("backend_config", ""))


def epilogue(instr: Instr) -> Epilogue:
    config, routine = settings(instr), routine_of(instr)
    if routine in (Routine.MATMUL, Routine.FP8_MATMUL):
        words = str(config.get("epilogue", "")).split("_")
        activation = "_".join(word for word in words if word not in ("BIAS", "AUX"))
        alpha = complex(_number(config, "alpha_real"), _number(config, "alpha_imag"))
        return Epilogue(alpha, _number(config, "beta"), "BIAS" in words, _activation(activation), "AUX" in words)
    if routine and routine.like == "convolution":
        addend = _number(config, "side_input_scale") if len(instr.operands) > 3 else 0
        scale, activation = _number(config, "conv_result_scale", 1), str(config.get("activation_mode", ""))
        return Epilogue(scale, addend, "Bias" in call_target(instr), _activation(activation))
    return Epilogue()


def _activation(name: str) -> str:
    return _ACTIVATIONS.get(name, name)


def _number(config: Mapping[str, Any], key: str, default: float = 0) -> float:
    """A float of the settings. JSON has no infinity or NaN, so XLA writes those as strings."""
    value = config.get(key, default)
    return float(value) if isinstance(value, int | float) or value in ("Infinity", "-Infinity", "NaN") else default


@lru_cache(maxsize=256)
def _routine(target: str) -> Routine | None:
    return next((routine for routine, pattern in _TARGETS.items() if re.fullmatch(pattern, target)), None)


@lru_cache(maxsize=4096)
def _settings(text: str) -> Mapping[str, Any]:
    try:
        config = json.loads(text)
        config = json.loads(config) if isinstance(config, str) else config  # Older versions quote it.
    except ValueError:  # A call through the FFI has MLIR's syntax.
        return {key: value == "true" for key, value in _MLIR_FLAG.findall(text)}
    if not isinstance(config, dict):
        return {}
    inner = (config.get(f"{kind}_backend_config") for kind in ("gemm", "cudnn_conv", "fusion"))
    return next((each for each in inner if isinstance(each, dict)), config)
