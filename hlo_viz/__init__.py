"""A time-travel debugger for the XLA compiler."""

import importlib
from typing import Any

from hlo_viz.errors import HloVizError

_HOMES = {
    "infer": "api.facts", "Module": "api.module", "diff": "api.step", "Step": "api.step", "Trace": "api.trace",
    "entries": "api.trace", "load": "api.trace", "trace": "api.trace", "Node": "ir.node", "Builder": "rewrite",
    "Decline": "rewrite", "pattern": "rewrite",
}  # fmt: skip
__all__ = ["HloVizError"]


def __getattr__(name: str) -> Any:
    if name == "passes":
        return importlib.import_module("hlo_viz.passes")
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"hlo_viz.{_HOMES[name]}"), name)
