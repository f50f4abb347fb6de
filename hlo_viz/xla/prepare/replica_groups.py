"""Expands replica groups that are written as axes of a mesh, since converting those to StableHLO loses their order."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from hlo_viz.ir.edits import without

_GROUPS = re.compile(r"mesh\[(?P<mesh>.*?)\](?:, device_ids=\((?P<ids>.*)\))? *\{(?P<axes>.*)\}")
_NAME = r"""['"]?([^'",=:]+)['"]?"""
_MESH_AXIS = re.compile(rf"{_NAME}=(\d+)")
_GROUP_AXIS = re.compile(rf"{_NAME}(?::\((\d+)\)(\d+))?")


def with_listed_groups(attrs: Mapping[str, str]) -> Mapping[str, str]:
    """`mesh['a'=2,'b'=2] {'a'}` becomes `{{0,2},{1,3}}`."""
    written = attrs.get("replica_groups", "") + (f", device_ids={attrs['device_ids']}" if "device_ids" in attrs else "")
    match = _GROUPS.fullmatch(written)
    if match is None:
        return attrs
    sizes = {name: int(size) for name, size in _MESH_AXIS.findall(match["mesh"])}
    # A whole axis, or a sub-axis written `:(before)size`, is held as the range of factors that it covers.
    spans = [
        (name, int(before or 1), int(before or 1) * int(size or sizes[name]))
        for name, before, size in _GROUP_AXIS.findall(match["axes"].replace(", ", ","))
    ]
    parts = [
        (name, start, end)
        for name, size in sizes.items()
        for start, end in pairwise(
            sorted({1, size, *(edge for axis, *edges in spans if axis == name for edge in edges)})
        )
    ]
    devices = _device_ids(match["ids"], math.prod(sizes.values())).reshape([end // start for _, start, end in parts])
    inner = [parts.index(span) for span in spans if span in parts]
    outer = [index for index in range(len(parts)) if index not in inner]
    groups = devices.transpose(outer + inner).reshape(-1, math.prod(devices.shape[index] for index in inner))
    listed = ",".join(f"{{{','.join(map(str, group))}}}" for group in groups.tolist())
    return {**without(attrs, ("device_ids",)), "replica_groups": f"{{{listed}}}"}


def _device_ids(text: str | None, count: int) -> np.ndarray:
    """Parses device ids, which are written as a list or as a transposed iota such as `[4,2]T(1,0)`."""
    if not text:
        return np.arange(count)
    shape, order = ([int(number) for number in re.findall(r"\d+", part)] for part in text.partition("T")[::2])
    return np.arange(count).reshape(shape).transpose(order or range(len(shape))) if "[" in text else np.array(shape)
