"""Tells the user's own files from those of libraries, so that a node points at a line that the user wrote."""

from __future__ import annotations

import os
import re
from pathlib import Path

_LIBRARY = re.compile(
    r"[/\\](?:site|dist)-packages[/\\]|[/\\]jax[/\\]_src[/\\]|[/\\]lib[/\\]python3[^/\\]*[/\\]|^<frozen "
)
_THIS_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def is_library(file: str) -> bool:
    if file.startswith(_THIS_PACKAGE):
        return not file.startswith(f"{_THIS_PACKAGE}examples")
    return _LIBRARY.search(file) is not None
