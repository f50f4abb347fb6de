"""The course's example programs, to try the viewer on from any folder."""

from __future__ import annotations

from importlib.resources import files

from hlo_viz.errors import NotFound
from hlo_viz.examples import transformer

__all__ = ["names", "text", "transformer"]

_PROGRAMS = {file.name.partition(".")[0]: file for file in (files(__name__) / "programs").iterdir()}


def names() -> list[str]:
    return sorted(_PROGRAMS)


def text(name: str) -> str:
    """An example's IR, for `hv.load`."""
    if name not in _PROGRAMS:
        raise NotFound(f"there is no example named {name!r}; there are {', '.join(names())}")
    return _PROGRAMS[name].read_text(encoding="utf-8")
