"""Finds a model's layers as runs of ops that repeat, for a program whose nodes and parameters have no useful names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hlo_viz.draw.select.groups.order import FlowOrder

_PERIODS_TRIED = 12
_MAX_REPEATS = 4


class Repeat(NamedTuple):
    start: int
    period: int
    times: int


def repeated_runs(order: FlowOrder, names: Sequence[str]) -> list[list[Sequence[str]]]:
    """The longest stretches of `names` that repeat the same ops and types, each as a list of its repetitions.

    Only a run with a matrix product or a convolution counts, since an optimiser repeats itself too.
    """
    instrs = order.program.instrs
    kinds: dict[object, int] = {}
    tokens = np.array([kinds.setdefault((instrs[name].op, instrs[name].types), len(kinds)) for name in names])
    is_heavy = np.array([name in order.contractions for name in names], bool)
    found: list[Repeat] = []
    while len(found) < _MAX_REPEATS and (repeat := _longest(tokens, is_heavy)):
        found.append(repeat)
        taken = np.arange(repeat.start, repeat.start + repeat.period * repeat.times)
        tokens[taken], is_heavy[taken] = -1 - taken, False
    return [
        [names[start + i * period : start + (i + 1) * period] for i in range(times)]
        for start, period, times in sorted(found)
    ]


def _longest(tokens: np.ndarray, is_heavy: np.ndarray) -> Repeat | None:
    places: dict[int, list[int]] = {}
    for place in np.flatnonzero(is_heavy).tolist():
        places.setdefault(int(tokens[place]), []).append(place)
    gaps = Counter(b - a for each in places.values() for a, b in pairwise(each))
    repeats = []
    for period, _ in gaps.most_common(_PERIODS_TRIED):
        edges = np.flatnonzero(np.diff(tokens[period:] == tokens[:-period], prepend=False, append=False))
        for start, end in edges.reshape(-1, 2)[edges[1::2] - edges[::2] >= period].tolist():
            if is_heavy[start : start + period].any():
                repeats.append(Repeat(start, period, (end - start) // period + 1))
    return max(repeats, key=lambda each: (each.period * each.times, each.times), default=None)
