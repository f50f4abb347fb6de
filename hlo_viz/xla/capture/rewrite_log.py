"""XLA's own account of the single rewrites inside its passes."""

from __future__ import annotations

from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.records import Compilation
from hlo_viz.xla import runtime
from hlo_viz.xla.capture.pipeline import captured
from hlo_viz.xla.dispatch import dispatch

_LEVELS = {
    "hlo_pass_pipeline": 1,
    "hlo_computation": 10,
    "hlo_cse": 4,
    "hlo_constant_folding": 4,
    "instruction_fusion": 2,
}


def pass_log(compilation: Compilation, call: TracedCall | None = None) -> str:
    """XLA's verbose log of compiling the module again, with the names that the steps have."""
    compilation = captured(compilation, call)
    return compilation.restore_names(dispatch(runtime.log, compilation.job(), _LEVELS))
