"""Writes a sharding as a JAX user would, such as `P('data', 'model')`."""

from __future__ import annotations

import re

from hlo_viz.ir.program import Instr
from hlo_viz.prose import listed

KEYS = ("sdy.sharding", "sharding", "mhlo.sharding")
"""The attributes that hold a sharding."""

# Shardy and newer XLA list the mesh's axes for each dimension: `[{"data"}, {}], unreduced={"model"}`.
_DIMENSIONS = re.compile(r"(?<=, )\[((?:\{[^{}]*\}(?:p\d+)?(?:, )?)*)\](?:, replicated=\{[^{}]*\})?(, \w+=\{[^{}]*\})?")
_BRACES = re.compile(r"\{([^{}]*)\}")
_TILES = re.compile(r"\{devices=\[([\d,]+)\][^{} ]*( last_tile_dim_replicate)?\}")
_IN_FRONTEND = re.compile(r'xla\.sdy\.sharding="((?:[^"\\]|\\.)*)"')


def sharding_text(instr: Instr, key: str) -> str:
    """A sharding by its mesh's axes if those are known, else by its number of tiles, or else as it is written."""
    text = instr.attrs[key].strip('"')
    # Older XLA has only tiles, and keeps the names of the axes in another attribute.
    kept = _IN_FRONTEND.search(instr.attrs.get("frontend_attributes", ""))
    if found := _DIMENSIONS.findall(kept[1].replace('\\"', '"') if kept else text):
        return listed((_spec(dimensions, rest) for dimensions, rest in found), 2)
    if tiled := _TILES.fullmatch(text):
        tiles = tiled[1].split(",")
        return f"tiles {'×'.join(tiles[:-1])}, {tiles[-1]} copies" if tiled[2] else f"tiles {'×'.join(tiles)}"
    return text.removeprefix("{").removesuffix("}").removeprefix("mesh[], ")


def _spec(dimensions: str, rest: str) -> str:
    axes = [f"({each})" if "," in each else each or "None" for each in _BRACES.findall(dimensions)]
    return f"P({', '.join(axes)}{rest if axes else rest.removeprefix(', ')})".replace('"', "'")
