"""The checker for the lessons' exercises. The module `lab` opens the lessons."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["check"]


def check(answer: Any, is_right: Callable[[Any], object], hint: str) -> None:
    """Prints whether the answer to an exercise is right. It never raises, so the rest of the notebook still runs.

    Args:
        answer: The student's answer, or `...` if there is none yet.
        is_right: A function that takes the answer and says whether it is right.
        hint: What to print if the answer is wrong.

    Example:
        >>> from hlo_viz.course import check
        >>> check(5, lambda answer: answer == 2 + 2, "Count again.")
        Not yet. Count again.
    """
    if answer is ...:
        print("Not answered yet: replace the ... with your answer, and run this cell again.")
        return
    try:
        print("Correct." if is_right(answer) else f"Not yet. {hint}")
    except Exception as error:  # A wrong answer can raise any error, and the student still needs the hint.
        print(f"Not yet: {error}\n{hint}")
