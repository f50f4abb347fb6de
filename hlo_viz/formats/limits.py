"""The limits on the size of an input, each well above what real models need, and the errors for exceeding them."""

from __future__ import annotations

from hlo_viz.errors import HloVizError

MAX_FILE_BYTES = 2**31
"""The largest file or text. It is also the most that a protocol buffer or a flatbuffer can hold."""

MAX_NESTING = 64
"""How deeply tuples, regions or the folders of an archive may nest."""

MAX_BRACKETS = 40
"""How deeply brackets may nest in one HLO instruction."""

MAX_FILES = 500_000
"""The most files in a folder or an archive."""

MAX_EXPANDED_BYTES = 2**35
"""The most bytes that an archive or a saved trace may expand to."""

MAX_EXPANSION = 200
"""How many times its own size an archive may expand to, once that is over `FREE_EXPANSION_BYTES`."""

MAX_XZ_EXPANSION = 3000
"""The ratio for xz, which is higher because its window spans several snapshots, and those are nearly identical."""

FREE_EXPANSION_BYTES = 2**28


def check_size(size: int, what: str) -> None:
    if size > MAX_FILE_BYTES:
        raise HloVizError(
            f"{what} is past the limit of {_in_units(MAX_FILE_BYTES)} for one file; "
            "dump the module again without its large constants"
        )


def check_nesting(depth: int, what: str) -> None:
    if depth > MAX_NESTING:
        raise HloVizError(f"{what} is nested past the limit of {MAX_NESTING} levels")


def check_count(files: int, what: str) -> None:
    if files > MAX_FILES:
        raise HloVizError(f"{what} holds more than the limit of {MAX_FILES:,} files; give the dump's own folder")


def allowed_expansion(packed: int, ratio: int = MAX_EXPANSION) -> int:
    """The most bytes that `packed` compressed ones may become."""
    return min(MAX_EXPANDED_BYTES, max(FREE_EXPANSION_BYTES, packed * ratio))


def check_expansion(expanded: int, allowed: int) -> None:
    if expanded > allowed:
        raise HloVizError(
            f"it expands past the limit of {_in_units(allowed)} for an archive of its size; "
            "if you trust it, unpack it yourself and load the result"
        )


def _in_units(size: int) -> str:
    return f"{size / 2**30:.3g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"
