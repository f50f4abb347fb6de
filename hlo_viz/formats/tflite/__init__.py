"""LiteRT's `.tflite` models, as programs in the tfl dialect."""

from hlo_viz.formats.tflite.reader import is_tflite, load, read
from hlo_viz.formats.tflite.writer import write

__all__ = ["is_tflite", "load", "read", "write"]
