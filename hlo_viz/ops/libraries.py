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

_EPILOGUE = "It can scale its result, add to it and apply an activation function before it stores it."


# fmt: off
class Routine(Enum):
    """A routine's name in pictures, the op that does its main work, the pattern of its targets, and what it does."""

    MATMUL = ("cuBLAS matmul", "dot", r"__cublas\$(gemm|lt\$matmul)", _EPILOGUE)
    FP8_MATMUL = ("cuBLAS FP8 matmul", "dot", r"__cublas\$lt\$matmul\$f8", "Its operands have 8 bits, and scales.")
    TRIANGULAR_SOLVE = (
        "cuBLAS triangular solve", "triangular-solve", r"__cublas\$triangularSolve",
        "It solves linear equations whose matrix is triangular.",
    )
    CONVOLUTION = ("cuDNN convolution", "convolution", r"__cudnn\$conv(BiasActivation)?Forward", _EPILOGUE)
    INPUT_GRADIENT = (
        "cuDNN input gradient", "convolution", r"__cudnn\$convBackwardInput",
        "It computes the gradient of a convolution with respect to its input.",
    )
    KERNEL_GRADIENT = (
        "cuDNN kernel gradient", "convolution", r"__cudnn\$convBackwardFilter",
        "It computes the gradient of a convolution with respect to its kernel.",
    )
    CONVOLUTION_GRAPH = (
        "cuDNN convolution graph", "convolution", r"__cudnn\$convForwardGraph",
        "It runs a convolution together with the elementwise ops after it.",
    )
    ATTENTION = (
        "cuDNN attention", "custom-call", r"__cudnn\$fmha.*",
        "It computes attention, or its gradient, without storing the scores.",
    )
    NORM = ("cuDNN layer norm", "custom-call", r"__cudnn\$norm", "It computes a layer normalisation, or its gradient.")
    SORT = (
        "CUB radix sort", "sort", r"__cub\$DeviceRadixSort.*|xla\.gpu\.ext\.cub_sort_.*",
        "It sorts keys by their bits, together with any values.",
    )
    TOP_K = ("top-k kernel", "topk", r"(__gpu\$)?TopK", "It finds the k largest elements, and their indices.")

    def __init__(self, label: str, like: str, targets: str, doc: str) -> None:
        self.label, self.like, self.targets, self.doc = label, like, targets, doc


# fmt: on
_FUSION_LIBRARIES = {
    "__ynn": "YNNPACK",
    "__xnn": "XNNPACK",
    "__onednn": "oneDNN",
    "__triton": "Triton",
    "__cudnn": "cuDNN",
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

    @property
    def steps(self) -> list[str]:
        """Names for what it does, in order: `scale`, `add`, `bias` and the activation function."""
        done = {"scale": self.scale != 1, "add": self.addend, "bias": self.has_bias, self.activation: self.activation}
        return [name for name, is_done in done.items() if is_done]


def routine_of(instr: Instr) -> Routine | None:
    return _routine(call_target(instr)) if instr.op == "custom-call" else None


def library_of(fusion: Instr) -> str:
    """The library that compiles a fusion. It is empty for any other op, and if XLA generates the code itself."""
    config = fusion.attrs.get("backend_config", "") if fusion.op == "fusion" else ""
    return next((name for key, name in _FUSION_LIBRARIES.items() if key in config), "")


def settings(instr: Instr) -> Mapping[str, Any]:
    """The part of a call's `backend_config` that says what it computes."""
    return _settings(instr.attrs.get("backend_config", ""))


def epilogue(instr: Instr) -> Epilogue:
    config, routine = settings(instr), routine_of(instr)
    if routine in (Routine.MATMUL, Routine.FP8_MATMUL):
        words = str(config.get("epilogue", "")).split("_")
        activation = "_".join(word for word in words if word not in ("BIAS", "AUX"))
        alpha = complex(_number(config, "alpha_real"), _number(config, "alpha_imag"))
        return Epilogue(
            alpha if config else 1, _number(config, "beta"), "BIAS" in words, _activation(activation), "AUX" in words
        )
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
    return next((routine for routine in Routine if re.fullmatch(routine.targets, target)), None)


@lru_cache(maxsize=4096)
def _settings(text: str) -> Mapping[str, Any]:
    try:
        config = json.loads(text)
        config = json.loads(config) if isinstance(config, str) else config  # Older versions quote it.
    except ValueError:  # A call through the FFI has MLIR's syntax.
        return {key: value == "true" for key, value in _MLIR_FLAG.findall(text)}
    if not isinstance(config, dict):
        return {}
    inner = (config.get(f"{kind}_backend_config") for kind in ("gemm", "cudnn_conv"))
    return next((each for each in inner if isinstance(each, dict)), config)
