"""HLO text, to and from the IR."""

from hlo_viz.formats.hlo.cache import Cache
from hlo_viz.formats.hlo.reader import read, read_with_notes
from hlo_viz.formats.hlo.shapes import read_type, write_type
from hlo_viz.formats.hlo.writer import CUT_SHORT, write, write_instr

__all__ = ["CUT_SHORT", "Cache", "read", "read_type", "read_with_notes", "write", "write_instr", "write_type"]
