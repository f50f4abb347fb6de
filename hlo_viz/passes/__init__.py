"""The built-in passes, as objects that take options."""

from hlo_viz.passes.dead_code import dce
from hlo_viz.passes.device import tfl_device_transform
from hlo_viz.passes.folding import constant_folding
from hlo_viz.passes.legalize import legalize_tf, legalize_tfl
from hlo_viz.passes.lowering import lower, lowerings, specialize
from hlo_viz.passes.registry import BUILT_IN, resolve

__all__ = [
    "BUILT_IN",
    "constant_folding",
    "dce",
    "legalize_tf",
    "legalize_tfl",
    "lower",
    "lowerings",
    "resolve",
    "specialize",
    "tfl_device_transform",
]
