"""How a traced function was called."""

from __future__ import annotations

from typing import Protocol


class TracedCall(Protocol):
    """Maps a traced function's own arguments to its modules' flat ones."""
