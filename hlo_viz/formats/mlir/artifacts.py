"""MLIR bytecode, StableHLO's portable artifacts, and what `jax.export` serializes."""

from __future__ import annotations

import re

from hlo_viz import jaxlib_api, worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats.choice import resolve
from hlo_viz.formats.mlir.assemble import read_printed
from hlo_viz.formats.mlir.native import print_generic
from hlo_viz.ir.records import TraceRecord
from hlo_viz.ir.snapshot import Snapshot

_MAGIC = b"ML\xefR"
_PORTABLE = re.compile(re.escape(_MAGIC) + rb".StableHLO_v([\d.]+)", re.DOTALL)


def is_bytecode(data: bytes) -> bool:
    return _module_in(data) is not None


def load_bytes(data: bytes, entry: str | None = None) -> TraceRecord:
    bytecode = _module_in(data)
    if bytecode is None:
        raise HloVizError("the data is neither MLIR bytecode nor a serialized jax.export.Exported")
    try:
        text = worker.call(_print_bytecode, bytecode)
    except worker.Aborted:
        raise HloVizError("the MLIR bytecode is damaged: jaxlib crashed on it; write the file again") from None
    program = read_printed(text)[0]
    functions = tuple(name for name, body in program.bodies.items() if body.kind == "function" and body.instrs)

    def open_(wanted: str | None) -> TraceRecord:
        chosen = program if wanted is None else read_printed(text, resolve(wanted, functions))[0]
        return TraceRecord(chosen.name, Snapshot.of(chosen), entries=functions, entry=chosen.entry, reopen=open_)

    return open_(entry)


def _module_in(data: bytes) -> bytes | None:
    """Reading an export's module out of its flatbuffer needs none of the exporter's pytree types registered."""
    if data.startswith(_MAGIC):
        return data
    if data[4:8] == b"TFL3" or int.from_bytes(data[:4], "little") > 1024:
        return None
    # A flatbuffer is filled from its end, and the function is written before its VJPs.
    module, end = None, 4
    for found in _PORTABLE.finditer(data):
        if found.start() >= end:
            end = found.start() + int.from_bytes(data[found.start() - 4 : found.start()], "little")
            module = data[found.start() : end]
    return module


def _print_bytecode(bytecode: bytes) -> str:
    """In the worker."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    portable = _PORTABLE.match(bytecode)
    with jaxlib_api.mlir_context() as context:
        try:
            module = (
                stablehlo.deserialize_portable_artifact(context, bytecode) if portable else ir.Module.parse(bytecode)
            )
        except (ir.MLIRError, ValueError):
            version = f"StableHLO {portable[1].decode()}" if portable else "MLIR"
            raise HloVizError(
                f"jaxlib, which has StableHLO {stablehlo.get_current_version()}, cannot read this {version} bytecode: "
                "it is cut short, is newer, or has a dialect that jaxlib lacks. Upgrade jax, or load it as text"
            ) from None
        return print_generic(module)
