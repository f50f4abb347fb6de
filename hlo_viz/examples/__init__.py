"""The example programs that the course uses. They come with the package, so they work from any folder."""

from __future__ import annotations

from importlib.resources import files

from hlo_viz.errors import NotFound
from hlo_viz.examples import transformer

__all__ = ["names", "text", "transformer"]

_PROGRAMS = {file.name.partition(".")[0]: file for file in (files(__name__) / "programs").iterdir()}


def names() -> list[str]:
    """Lists the example programs.

    Returns:
        The names that `text` takes, in alphabetical order.

    Example:
        >>> "folding" in hv.examples.names()
        True
    """
    return sorted(_PROGRAMS)


def text(name: str) -> str:
    """Reads an example program.

    Args:
        name: One of `names()`.

    Returns:
        Its HLO or MLIR text, which `hv.load` opens.

    Example:
        >>> hv.examples.text("folding").splitlines()[0]
        'HloModule folding'
    """
    if name not in _PROGRAMS:
        raise NotFound(f"there is no example named {name!r}; there are {', '.join(names())}")
    return _PROGRAMS[name].read_text(encoding="utf-8")


def __dir__() -> list[str]:
    return __all__
