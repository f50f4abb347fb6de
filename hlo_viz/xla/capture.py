"""Compiles with XLA's dumps turned on, and makes steps of them."""

from __future__ import annotations

import io
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from hlo_viz import jaxlib_api
from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir
from hlo_viz.formats.dump import steps_of_dump
from hlo_viz.formats.mlir.assemble import read_printed
from hlo_viz.formats.mlir.native import print_generic
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import EXPORT, Compilation, StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.xla import constants, runtime
from hlo_viz.xla.devices import Devices
from hlo_viz.xla.job import Job


@dataclass(frozen=True, eq=False, kw_only=True)
class Captured(Compilation):
    """A compilation that ran here. Its parts are made when first asked for."""

    job: Callable[[], Job] = field(repr=False)
    executable: Callable[[], bytes] = field(repr=False)
    """Serialized; empty if the compile failed or the executable cannot leave its process."""
    end: Snapshot | None
    """The last snapshot; None if the compile failed."""
    restore_names: Callable[[str], str] = field(default=str, repr=False)
    """Turns the names in what XLA prints into those of the steps."""


class DumpFolder:
    """A temporary folder that goes when the last snapshot in it does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="hlo_viz-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    @property
    def first(self) -> Path | None:
        """The module as it reached XLA's first pass."""
        return next(self.path.glob("*before_optimizations.txt"), None)

    def steps(self, start: Snapshot) -> tuple[StepRecord, ...]:
        """The export and XLA's passes, as far as they got."""
        if self.first is None:
            return ()
        dumped = steps_of_dump(self.path, keep_alive=self)
        return (StepRecord(EXPORT, start, dumped.initial, "xla"), *dumped.steps)


def trace(function: Any, /, *args: Any, **kwargs: Any) -> TraceRecord:
    """JAX's StableHLO for the function, then its export to HLO and each of XLA's passes that changed it.

    It compiles in this process, where the function's callbacks, custom calls and devices are.
    """
    from hlo_viz.xla.function import Signature, lower

    traced = lower(function, args, kwargs)
    with runtime.xla_errors("compile"):
        lowering = jaxlib_api.lowering_of(traced.lowered)
    signature = Signature(traced, lowering)
    is_abstract = not (args or kwargs) and bool(traced.args or traced.kwargs)
    arguments = None if is_abstract else signature.remember(args, kwargs)
    platform = lowering.backend.platform
    folder = DumpFolder()
    is_heavy = constants.has_large_constants(lowering.module)
    read: Callable[[], Program] = cache(lambda: mlir.from_module(lowering.module))
    with ThreadPoolExecutor(1) as meanwhile:
        if not is_heavy:  # XLA's passes use one core and free the interpreter, so the first picture gets a start.
            read = meanwhile.submit(_read_printed, print_generic(lowering.module)).result
        executable, failure = _compile(lowering, runtime.dump_flags(folder.path, large_constants=not is_heavy))
    initial = Snapshot(read)
    steps = folder.steps(initial)
    compilation = Captured(
        initial,
        platform,
        job=cache(lambda: _job_of(lowering)),
        executable=cache(lambda: executable.serialize() if executable and not lowering.callbacks else b""),
        end=steps[-1].after if steps and not failure else None,
    )
    call = TracedCall(
        flatten=signature.flatten,
        arguments=arguments,
        origin=compilation,
        platform=platform,
        callbacks=lowering.callbacks,
        placement=runtime.placement_of(executable, len(lowering.devices)) if executable else None,
        with_constants=constants.LeftOutConstants(compilation.job) if is_heavy else None,
        closed_over=signature.closed_over(),
    )
    notes = (*traced.notes, constants.NOTE) if is_heavy else traced.notes
    name = lowering.module.operation.attributes["sym_name"].value
    return extended(TraceRecord(name, initial, notes=notes, call=call), steps, compilation, failure)


def extended(
    record: TraceRecord, steps: tuple[StepRecord, ...], compilation: Compilation, failure: HloVizError | None
) -> TraceRecord:
    """The record with a compilation's steps. If that failed, raises the failure with the record in it."""
    steps = tuple(replace(step, compilation=compilation) for step in steps)
    record = replace(record, steps=record.steps + steps, backend=compilation.backend)
    if failure is None and steps:
        return record
    failure = failure or HloVizError(f"XLA's {compilation.backend} backend compiled the module and dumped no passes")
    where = f"The last step that finished is {steps[-1].name}" if steps else "No pass had finished"
    raise type(failure)(f"{failure}\n{where}; the error's .trace holds the steps so far.", trace=record) from failure


def _read_printed(text: str) -> Program:
    return read_printed(text)[0]


def _compile(lowering: jaxlib_api.Lowering, dump_flags: Mapping[str, Any]) -> tuple[Any, HloVizError | None]:
    """The executable, or why there is none."""
    flags = {**lowering.overrides, **dump_flags, **jaxlib_api.known_flags(lowering.backend, runtime._PLAIN_DUMPS)}
    lowering.options.env_option_overrides = list(flags.items())
    try:
        with runtime.xla_errors("compile"):
            return jaxlib_api.compile_module(
                lowering.backend, lowering.module, lowering.devices, lowering.options, lowering.callbacks
            ), None
    except HloVizError as error:
        return None, error


def _job_of(lowering: jaxlib_api.Lowering) -> Job:
    """JAX's own module and options, so that XLA names and rewrites everything as it did the first time."""
    bytecode = io.BytesIO()
    lowering.module.operation.write_bytecode(bytecode)
    return Job(
        bytecode.getvalue(),
        "mlir",
        lowering.backend.platform,
        Devices(partitions=len(lowering.devices)),
        options=tuple(lowering.overrides.items()),
        jax_options=lowering.options.SerializeAsString(),
        device_ids=tuple(device.id for device in lowering.devices),
    )
