"""Checks a student's answer without ever stopping the notebook."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def check(answer: Any, is_right: Callable[[Any], object], hint: str) -> None:
    """Prints whether `answer` is right. `...` stands for no answer yet."""
    if answer is ...:
        print("Not answered yet: replace the ... with your answer, and run this cell again.")
        return
    try:
        print("Correct." if is_right(answer) else f"Not yet. {hint}")
    except Exception as error:  # A wrong answer can fail in any way, and the student needs the hint all the more.
        print(f"Not yet: {error}\n{hint}")
