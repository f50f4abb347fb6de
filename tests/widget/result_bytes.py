"""An overlay of the kind that a contributor would add: the size of each node's result."""

from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.scene import ColourScale
from hlo_viz.ir.types import Tensor


class ResultBytes(Overlay):
    name, label, key = "sample", "Sample", "9"
    hint = "Show the size of each result"
    explanation = "How many bytes each node's result takes."
    scale = ColourScale("size of the result", lambda size: f"{size:,.0f} B")
    is_offline = True

    def measure(self, program):
        types = {name: instr.type for name, instr in program.instrs.items() if isinstance(instr.type, Tensor)}
        return {name: type_.size * type_.numpy_dtype.itemsize for name, type_ in types.items()}
