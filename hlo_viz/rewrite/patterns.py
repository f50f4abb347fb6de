"""A pattern: a function that looks at one op, and either builds its replacement or says why not."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, overload

from hlo_viz.errors import HloVizError
from hlo_viz.ir.node import Node
from hlo_viz.rewrite.builder import Builder


class Decline(Exception):
    """Why a pattern leaves an op alone. Return it from the pattern, or raise it from a function that it calls."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = str(reason)


Outcome = Node | Sequence[Node] | Decline | None
Function = Callable[[Node, Builder], Outcome]


@dataclass(frozen=True, eq=False, repr=False)
class Pattern:
    function: Function
    ops: tuple[str, ...]
    name: str
    timeout: float

    def __call__(self, op: Node, b: Builder) -> Outcome:
        return self.function(op, b)

    def matches(self, op: str) -> bool:
        return not self.ops or any(fnmatchcase(op, wanted) for wanted in self.ops)

    @cached_property
    def is_built_in(self) -> bool:
        return (getattr(self.function, "__module__", None) or "").startswith("hlo_viz.")

    @cached_property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def code(self) -> str:
        """The source, or nothing for a function that Python kept none of, such as one made by `exec`."""
        try:
            return textwrap.dedent(inspect.getsource(self.function))
        except (OSError, TypeError):
            return ""

    def __repr__(self) -> str:
        return f"<pattern {self.name} on {', '.join(self.ops) or 'every op'}>"


@overload
def pattern(function: Function, /) -> Pattern: ...
@overload
def pattern(*ops: str, name: str | None = None, timeout: float = 10) -> Callable[[Function], Pattern]: ...
def pattern(*ops: Any, name: str | None = None, timeout: float = 10) -> Any:
    """Makes a pattern of `def f(op, b)`, to be offered the ops named: `tf.*` is a dialect, and none is all.

    The function returns the node that replaces `op` (a list of them for several results), `Decline("why")`, or None
    to pass without a word. One call of it may take `timeout` seconds.
    """
    if len(ops) == 1 and callable(ops[0]):
        return pattern(name=name, timeout=timeout)(ops[0])
    if not all(isinstance(op, str) for op in ops):
        raise HloVizError(f'a pattern takes the names of ops, as in @hv.pattern("tfl.add", "tfl.sub"); got {ops!r}')

    def decorate(function: Function) -> Pattern:
        return Pattern(function, ops, name or str(getattr(function, "__name__", "pattern")), timeout)

    return decorate
