"""Finds the pass that a user means by a name, a pattern or a list of patterns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

from hlo_viz import passes
from hlo_viz.errors import HloVizError
from hlo_viz.rewrite import Pass, Pattern, mlir_pass, pattern_pass

BUILT_IN: Mapping[str, Callable[[], Pass]] = {name.replace("_", "-"): getattr(passes, name) for name in passes.__all__}
_NEAR_MISS = 0.8


def resolve(what: object) -> Pass:
    """Returns the pass that `what` stands for. An unknown name is taken to be one of jaxlib's MLIR passes."""
    if isinstance(what, Pass):
        return what
    if isinstance(what, str):
        return _named(what)
    if any(what is make for make in BUILT_IN.values()) and callable(what):
        return what()
    patterns: list[Any] = list(what) if isinstance(what, list | tuple) else [what]
    if patterns and all(isinstance(each, Pattern) for each in patterns):
        return pattern_pass("+".join(each.name for each in patterns), patterns)
    raise HloVizError(
        f"{what!r:.60} is not a pass. Give a name ({', '.join(BUILT_IN)}, or one of jaxlib's such as cse), an object "
        'from hv.passes, a function decorated with @hv.pattern("op"), or a list of such patterns to run together'
    )


def _named(name: str) -> Pass:
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if close := get_close_matches(name, BUILT_IN, 1, _NEAR_MISS):
        raise HloVizError(f"there is no pass named {name}; did you mean {close[0]}?")
    return mlir_pass(name)
