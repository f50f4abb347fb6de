"""A whole trace in one file that is only data."""

from hlo_viz.formats.hlotrace.reader import is_hlotrace, read
from hlo_viz.formats.hlotrace.writer import save

__all__ = ["is_hlotrace", "read", "save"]
