"""Rewrites tfl ops into those that a mobile GPU runs well: few kinds, all in four dimensions."""

from __future__ import annotations

from hlo_viz.rewrite import Pass, pattern_pass
from hlo_viz.tensorflow.device.arithmetic import ensure_conv_bias, expand_squared_difference, fully_connected_to_conv
from hlo_viz.tensorflow.device.joins import pack_to_concatenation, pad_concatenation_to_4d
from hlo_viz.tensorflow.device.slices import pad_slice_to_4d, split_to_slices, split_v_to_slices

_PATTERNS = (
    pack_to_concatenation,
    expand_squared_difference,
    split_to_slices,
    split_v_to_slices,
    ensure_conv_bias,
    pad_slice_to_4d,
    fully_connected_to_conv,
    pad_concatenation_to_4d,
)


def tfl_device_transform() -> Pass:
    """Rewrites pack, split, squared_difference and fully_connected away, and pads slices and concatenations to 4-D."""
    return pattern_pass("tfl-device-transform", _PATTERNS)
