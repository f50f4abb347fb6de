"""The `.hlotrace` format: a whole trace in one file, which holds only data and no code."""

from hlo_viz.formats.hlotrace.reader import is_hlotrace, read
from hlo_viz.formats.hlotrace.writer import save

__all__ = ["is_hlotrace", "read", "save"]
