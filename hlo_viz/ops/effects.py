"""Which ops do more than compute their results, and so must stay even when nothing uses them."""

from __future__ import annotations

from hlo_viz.ir.ops import is_constant, is_hlo, opcode
from hlo_viz.ir.program import Instr
from hlo_viz.ops.type_inference import has_rule

_PURE_DIALECTS = frozenset({"arith", "chlo", "func", "math", "mhlo", "shape", "stablehlo", "tensor", "tfl", "tosa"})
_EFFECTFUL = frozenset(
    {
        "infeed", "outfeed", "recv", "recv-done", "rng", "rng-get-and-update-state", "send", "send-done",
        "func.call_indirect", "tfl.assign_variable", "tfl.call_once", "tfl.custom", "tfl.custom_tf",
        "tfl.hashtable_import",
    }
)  # fmt: skip


# Any tf op may have effects, unless it has a typing rule or is listed here.
_OTHER_TF_OPS = """
    AvgPool AvgPool3D BatchToSpaceND ClipByValue Conv2D Conv2DBackpropInput Conv3D Cumsum DepthToSpace
    DepthwiseConv2dNative Einsum Erfc Fill FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 GatherNd GatherV2
    IdentityN IsFinite MaxPool MaxPool3D OneHot Range Rank ResizeBilinear ResizeNearestNeighbor ReverseV2
    SpaceToBatchND SpaceToDepth StatelessMultinomial StridedSlice TopKV2
"""
_PURE_IN_TF = frozenset(f"tf.{op}" for op in _OTHER_TF_OPS.split())


def has_effects(instr: Instr) -> bool:
    """Whether the op itself, leaving aside what it calls, has effects. One that we know nothing of may."""
    code = opcode(instr.op)
    if code in _EFFECTFUL:
        return True
    if code == "custom-call":
        return "true" in (instr.attrs.get("custom_call_has_side_effect"), instr.attrs.get("has_side_effect"))
    if code == "call" and not instr.bodies:
        return True
    known = is_hlo(instr) or code == "parameter" or instr.op.partition(".")[0] in _PURE_DIALECTS
    return not (known or instr.op in _PURE_IN_TF or is_constant(instr) or has_rule(instr.op))
