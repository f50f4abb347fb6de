"""Has XLA print, in the worker, what only XLA can read: serialized modules, and text that needs shape inference."""

from __future__ import annotations

from hlo_viz import jaxlib_api, worker


def reprint(text: str) -> str:
    return worker.call(jaxlib_api.reprint_hlo, text)


def print_proto(data: bytes) -> str:
    """The text of a serialized HloModuleProto."""
    return worker.call(jaxlib_api.print_hlo_proto, data)
