"""Diffs two texts of a module. Nearly every line of one is unique, which allows a much faster diff than difflib's."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence


def line_diff(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Every line of both texts, with the sign `-`, `+` or a space. This is patience diff, without its recursion."""
    i = j = 0
    for anchor_i, anchor_j in [*_anchors(old, new), (len(old), len(new))]:
        while i < anchor_i and j < anchor_j and old[i] == new[j]:
            yield " ", new[j]
            i, j = i + 1, j + 1
        end_i, end_j = anchor_i, anchor_j
        while i < end_i and j < end_j and old[end_i - 1] == new[end_j - 1]:
            end_i, end_j = end_i - 1, end_j - 1
        yield from (("-", line) for line in old[i:end_i])
        yield from (("+", line) for line in new[j:end_j])
        yield from ((" ", line) for line in new[end_j : anchor_j + 1])
        i, j = anchor_i + 1, anchor_j + 1


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The indices of the longest series of lines that occur once in each text, and in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    indices = {line: i for i, line in enumerate(old) if in_old[line] == 1 == in_new[line]}
    pairs = [(indices[line], j) for j, line in enumerate(new) if line in indices]
    ends: list[int] = []
    lengths = []
    for i, _ in pairs:
        lengths.append(length := bisect_left(ends, i))
        ends[length : length + 1] = [i]
    series: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths)):
        if length == len(ends) - 1 - len(series):
            series.append(pair)
    return series[::-1]
