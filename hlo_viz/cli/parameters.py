"""The names that the arrays of a `.npz` file may use for a module's parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Token, leaves

_SUFFIX = re.compile(r"[.:]\d+$")
_SIGNATURE_NAME = re.compile(r'\[\s*"([^"]+)"\s*\]')
_INPUTS = re.compile(r'\binputs\s*=\s*"([^"]*)"')


ParameterNames = tuple[str, ...]
"""The framework's names for one parameter, and then the module's own."""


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
