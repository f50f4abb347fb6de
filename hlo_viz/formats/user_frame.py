"""Picks the frame of a call stack that a node points at: the user's own line wherever there is one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from hlo_viz import errors, examples
from hlo_viz.ir.program import Source

_LIBRARY = re.compile(r"(?:^|[/\\])(?:(?:site|dist)-packages|jax[/\\]_src|lib[/\\]python3[^/\\]*)[/\\]|^<frozen ")
_THIS_PACKAGE, _EXAMPLES = (f"{os.path.dirname(each.__file__ or '')}{os.sep}" for each in (errors, examples))


class Choice(NamedTuple):
    source: Source | None = None
    is_users: bool = False
    """Whether it is the user's own line within the traced function, which no library's line displaces."""


def called_from(outer: Choice, frame: Source) -> Choice:
    """Chooses the frame for a stack, given the choice for the same stack without its innermost frame.

    If the model is all in a library, the library's line is chosen, since the line that called `hv.trace` says nothing.
    """
    if _is_ours(frame.file):
        return Choice(outer.source)
    if not is_library(frame.file):
        return Choice(frame, is_users=True)
    return outer if outer.is_users else Choice(frame)


def chosen(stack: Sequence[Source]) -> Source | None:
    """The source for a stack that lists its innermost frame first."""
    return reduce(called_from, reversed(stack), Choice()).source


def is_library(file: str) -> bool:
    return _is_ours(file) or (not file.startswith(_EXAMPLES) and _LIBRARY.search(file) is not None)


def _is_ours(file: str) -> bool:
    return file.startswith(_THIS_PACKAGE) and not file.startswith(_EXAMPLES)
