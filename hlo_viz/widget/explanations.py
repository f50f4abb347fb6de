"""A sentence or two, for a newcomer, on each pass."""

from __future__ import annotations

import re
import tomllib
from functools import cache
from importlib.resources import files

from hlo_viz.ir.program import Program

OVERLAYS = {
    "masks": "What the compiler can know before the program runs. A static node is known in full, a bounded one only "
    "as a range, and a ? is unknown. Click a ? to light the path to what makes it so.",
    "values": "What each node really computes from the arguments, run exactly as written. "
    "Elements that differ between before and after by more than rounding are outlined.",
}
NAN_VALUES = (
    "What each node computed in the op-by-op run that the NaN was traced in. The highlighted nodes carry the NaN to "
    "the output, or the infinity to the NaN. Nodes in the NaN's loop show the turn that failed. "
    "Back leads to the whole module, where the groups on the path are highlighted."
)


def _key(name: str) -> str:
    """XLA spells its passes with hyphens, underscores and capitals."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@cache
def _glossary() -> dict[str, str]:
    entries = tomllib.loads((files(__package__) / "passes.toml").read_text(encoding="utf-8"))
    return {_key(spelling): text for spellings, text in entries.items() for spelling in spellings.split(",")}


def of_pass(name: str) -> str:
    return _glossary().get(_key(name), "")


def of_input(program: Program) -> str:
    syntax = "HLO, XLA's own notation" if program.syntax == "hlo" else "MLIR"
    return (
        f"The program as it came in, in {syntax}. Each card is an operation with the type of its result, "
        "and values flow down the arrows."
    )
