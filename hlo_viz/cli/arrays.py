"""Reads a module's arguments from the command line, and formats its results."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer

from hlo_viz.api.module import Module
from hlo_viz.errors import HloVizError
from hlo_viz.formats.files import printable
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Token, leaves
from hlo_viz.prose import listed
from hlo_viz.verify.inputs import LACKS_WEIGHTS
from hlo_viz.xla import execute

# These are the spellings that results are printed in, so that one run's output can be another's input.
_NOT_FINITE = re.compile(r'"?(-?)(nan|inf)\b"?')
_JSON_SPELLING = {"nan": "NaN", "inf": "{}Infinity"}
_UNNAMED = re.compile(r"arr_\d+")
_SUFFIX = re.compile(r"[.:]\d+$")
_SIGNATURE_NAME = re.compile(r'\[\s*"([^"]+)"\s*\]')
_INPUTS = re.compile(r'\binputs\s*=\s*"([^"]*)"')


ParameterNames = tuple[str, ...]
"""The framework's names for one parameter, and then the module's own."""


def read_arguments(words: Sequence[str], module: Module) -> list[Any]:
    """Reads the arguments. Each word is a .npy file, a .npz file with several arrays, or JSON such as `[1, 2]`.

    A .npz file's arrays go to the parameters whose names they have. All others fill the remaining ones in order.
    If every parameter gets an array by name, the file's other arrays are ignored, because JAX drops unused arguments.
    JSON stays as Python's numbers and lists, which `run` converts.
    """
    if not words:
        return []
    call = module._record.trace.call
    closed_over = len(call.closed_over) if call else 0
    signature = execute.signature(module._program)[closed_over:]
    wanted = parameters(module._program, module._record.trace.initial.program)[closed_over:]
    shown = [names[0] for names in wanted]
    bound: dict[int, Any] = {}
    in_order = []
    unmatched: dict[str, list[str]] = {}
    for word in words:
        arrays = _values(word)
        positions = _positions(word, list(arrays), wanted)
        for key, value in arrays.items():
            if positions and key not in positions and not _UNNAMED.fullmatch(key):
                unmatched.setdefault(word, []).append(key)
            elif key not in positions:
                in_order.append(value)
            elif positions[key] in bound:
                raise HloVizError(f"`{key}` in {word} is a second array for the parameter {shown[positions[key]]}")
            else:
                bound[positions[key]] = value
    free = [index for index in range(len(signature)) if index not in bound]
    for file, keys in unmatched.items():
        unknown = f"{listed(keys, 8)} name{'s' * (len(keys) == 1)} none"
        if free:
            raise HloVizError(
                f"{file} has arrays that are named as parameters, but {unknown}; the parameters are {listed(shown, 8)}"
            )
        note = f"The module has no parameter for {listed(keys, 8)} in {file}. JAX drops arguments that are not used."
        typer.echo(printable(note), err=True)
    if len(in_order) != len(free):
        if call and call.lacks_weights and call.flatten and len(in_order) < len(free):
            raise HloVizError(LACKS_WEIGHTS)
        if bound and len(in_order) < len(free):
            raise HloVizError(
                f"the arrays are bound by name, and none is named for {listed([shown[index] for index in free], 8)}; "
                f"give {len(free)} more, not {len(in_order)}"
            )
        given = len(bound) + len(in_order)
        raise HloVizError(
            f"{module.name} takes the arguments ({listed(signature, 8)}); give {len(signature)}, not {given}"
        )
    bound.update(zip(free, in_order))
    return [_with_own_type(bound[index], type_) for index, type_ in enumerate(signature)]


def as_npz(results: Sequence[np.ndarray]) -> bytes:
    data = io.BytesIO()
    np.savez(data, *results)
    return data.getvalue()


def describe(array: np.ndarray) -> dict[str, Any]:
    """Converts an array to JSON's types. Complex numbers become pairs, and NaN and the infinities become strings."""
    type_ = Tensor.of(array)
    return {"dtype": type_.dtype, "shape": array.shape, "values": _plain(array.tolist())}


def _values(word: str) -> dict[str, Any]:
    """The values that one word gives. Those of a .npz file have their names, and any other has the empty name."""
    if word.startswith("--"):
        raise HloVizError(f"No such option: {word}. See --help")
    try:
        if not Path(word).name.endswith((".npy", ".npz")):
            text = _NOT_FINITE.sub(lambda match: _JSON_SPELLING[match[2]].format(match[1]), word)
            return {"": json.loads(text, parse_float=_finite)}
        loaded = np.load(word, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise HloVizError(f"{word!r} is neither a .npy or .npz file of numbers nor JSON such as [1, 2]") from None


def _finite(number: str) -> float:
    if math.isinf(float(number)):
        raise HloVizError(f"no float type can hold the value {number}; for infinity, write inf")
    return float(number)


def _positions(file: str, keys: Sequence[str], wanted: Sequence[ParameterNames]) -> dict[str, int]:
    """The position of the parameter that each key names. It is empty if no key names a parameter."""
    matches = {key: named(key, wanted) for key in keys if key}
    for key, found in matches.items():
        if len(found) > 1:
            candidates = listed([wanted[index][-1] for index in found], 8)
            raise HloVizError(
                f"`{key}` in {file} could name any of the parameters {candidates}; use one of those names"
            )
    positions = {key: found[0] for key, found in matches.items() if found}
    unmatched = [key for key in matches if key not in positions and not _UNNAMED.fullmatch(key)]
    if not positions and len(unmatched) > 1:
        shown = listed([names[0] for names in wanted], 8)
        note = f"No name in {file} is a parameter's ({shown}), so its arrays count in their stored order."
        typer.echo(printable(note), err=True)
    return positions


def _with_own_type(value: Any, type_: Tensor) -> Any:
    """Restores a type such as bfloat16, which numpy's files store as raw bytes."""
    dtype = NUMPY_DTYPES.get(type_.dtype)
    is_raw = isinstance(value, np.ndarray) and value.dtype.kind == "V"
    return value.view(dtype) if is_raw and dtype is not None and value.dtype.itemsize == dtype.itemsize else value


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(element) for element in value]
    if isinstance(value, complex):
        return [_plain(value.real), _plain(value.imag)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def parameters(program: Program, origin: Program) -> list[ParameterNames]:
    """The names of each flat argument. Compiling renames parameters, so their names in `origin` are included."""
    own, earlier = list(_names(program)), list(_names(origin))
    return [(*more, *names) for names, more in zip(own, earlier if len(earlier) == len(own) else own)]


def named(key: str, candidates: Sequence[ParameterNames]) -> list[int]:
    """The positions of the parameters with that name. If there is no exact match, `x` also matches `x.1` and `x:0`."""
    key = key.removeprefix("%")
    exact = [index for index, each in enumerate(candidates) if key in each]
    return exact or [
        index
        for index, each in enumerate(candidates)
        if any(name.startswith(key) and _SUFFIX.fullmatch(name, len(key)) for name in each)
    ]


def _names(program: Program) -> Iterator[list[str]]:
    listed = _INPUTS.search(program.main.attrs.get("tf.entry_function", ""))
    inputs = listed[1].split(",") if listed else []
    for index, name in enumerate(program.main.params):
        instr = program.instr(name)
        names = list(filter(None, [_signature_name(instr), instr.scope, *inputs[index : index + 1], name]))
        arrays = [leaf for leaf in leaves(instr.type) if not isinstance(leaf, Token)]
        for leaf in range(len(arrays)):
            yield names if len(arrays) == 1 else [f"{each}[{leaf}]" for each in names]


def _signature_name(instr: Instr) -> str:
    match = _SIGNATURE_NAME.fullmatch(instr.attrs.get("tf_saved_model.index_path", ""))
    return match[1] if match else ""
