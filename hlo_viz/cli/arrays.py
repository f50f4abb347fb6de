"""Arrays on the command line: a module's arguments coming in, and its results going out."""

from __future__ import annotations

import json
import math
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hlo_viz import execute
from hlo_viz.api.module import Module
from hlo_viz.errors import HloVizError
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor

# As results are printed, with or without quotes, so that one run's output can be another's input.
_NOT_FINITE = re.compile(r'"?(-?)(nan|inf)\b"?')
_JSON_SPELLING = {"nan": "NaN", "inf": "{}Infinity"}


def read_arguments(words: Sequence[str], module: Module) -> list[np.ndarray]:
    """Each word is a .npy file, a .npz file with several arguments in order, or JSON such as `[1, 2]`."""
    values = [value for word in words for value in _values(word)]
    signature = execute.signature(module.program) if values else []
    if len(values) != len(signature):
        wanted = ", ".join(map(str, signature[:8])) + (", …" if len(signature) > 8 else "")
        raise HloVizError(f"{module.name} takes the arguments ({wanted}); give {len(signature)}, not {len(values)}")
    return [_as_argument(value, type_) for value, type_ in zip(values, signature)]


def describe(array: np.ndarray) -> dict[str, Any]:
    """An array as JSON can hold it: complex numbers are pairs, and nan and the infinities are strings."""
    type_ = Tensor.of(array)
    return {"dtype": type_.dtype, "shape": array.shape, "values": _plain(array.tolist())}


def _values(word: str) -> list[Any]:
    if word.startswith("--"):
        raise HloVizError(f"No such option: {word}. See --help")
    try:
        if not Path(word).name.endswith((".npy", ".npz")):
            return [json.loads(_NOT_FINITE.sub(lambda match: _JSON_SPELLING[match[2]].format(match[1]), word))]
        loaded = np.load(word, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return [loaded]
        with loaded:
            return list(loaded.values())
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise HloVizError(f"{word!r} is neither a .npy or .npz file of numbers nor JSON such as [1, 2]") from None


def _as_argument(value: Any, type_: Tensor) -> np.ndarray:
    dtype = NUMPY_DTYPES.get(type_.dtype)
    if isinstance(value, np.ndarray):
        # numpy's files hold bfloat16 and the like as raw bytes.
        is_raw = dtype is not None and value.dtype.kind == "V" and value.dtype.itemsize == dtype.itemsize
        return value.view(type_.numpy_dtype) if is_raw else value
    try:
        array = np.array(value, dtype)
        is_numbers = np.array(value).dtype.kind in "biuf"
        if is_numbers and (type_.kind in ("float", "complex") or array.tolist() == value):
            return array
    except (ValueError, TypeError, OverflowError):
        pass
    raise HloVizError(f"{json.dumps(value)[:60]} is not a value of type {type_}")


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(element) for element in value]
    if isinstance(value, complex):
        return [_plain(value.real), _plain(value.imag)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
