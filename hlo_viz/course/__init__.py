"""The lessons' exercises, and the command that opens the lessons."""

from hlo_viz.course.exercises import check

__all__ = ["check"]
