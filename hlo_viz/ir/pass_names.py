"""The names that XLA's backends give to one pass."""

from __future__ import annotations

_ON_A_GPU = {
    "algsimp": "gpu-algebraic-simplifier",
    "fusion": "priority-fusion",
    "transpose-folding": "gpu-transpose-folding",
}


def spellings(name: str) -> tuple[str, ...]:
    """The name, and the name of the GPU's own version of that pass if it has one."""
    return (name, _ON_A_GPU[name]) if name in _ON_A_GPU else (name,)
