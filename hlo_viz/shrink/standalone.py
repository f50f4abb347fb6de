"""The modules and flags of a script, run as the script will run them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hlo_viz import worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir
from hlo_viz.ir.call import Flat, TracedCall
from hlo_viz.ir.edits import expand, map_bodies, without
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import Failure, trace_of
from hlo_viz.ir.types import Token
from hlo_viz.ops.attributes import call_target
from hlo_viz.shrink.quoting import without_home
from hlo_viz.xla import execute, runtime
from hlo_viz.xla.arguments import parameter_types, result_types
from hlo_viz.xla.capture.pipeline import failure_of
from hlo_viz.xla.capture.tags import with_hidden_constants
from hlo_viz.xla.dispatch import dispatch
from hlo_viz.xla.job import Job
from hlo_viz.xla.prepare import dynamic_shapes, stages
from hlo_viz.xla.run import TIMEOUT, Prepared

_ONE_DEVICE = ("mhlo.num_partitions", "mhlo.num_replicas")


@dataclass(frozen=True, eq=False)
class ScriptModule:
    """A module that a script compiles, with its flags."""

    program: Program
    platform: str | None
    options: Mapping[str, Any]

    @property
    def text(self) -> str:
        return without_home(mlir.write(self.program))

    @property
    def job(self) -> Job:
        return Job(self.text, "mlir", self.platform, options=tuple(self.options.items()))

    def failure(self) -> Failure | None:
        record = replace(trace_of(self.program), call=TracedCall(platform=self.platform))
        return failure_of(record, options=self.options)

    def run(self, arguments: Flat) -> list[np.ndarray]:
        if self.platform != "tpu" and any(map(call_target, self.program.instrs.values())):
            worker.call(runtime.load, self.job)  # Like the script, the worker lacks the user's own custom calls.
        prepared = Prepared(self.program, execute.bind(self.program, arguments), TracedCall(platform=self.platform))
        return prepared.run(self.job, TIMEOUT)


def as_compiled(program: Program, platform: str | None, options: Mapping[str, Any]) -> Iterator[ScriptModule]:
    """Modules that may reproduce the program's optimised compile, the simplest first."""
    yield ScriptModule(_plain(program), platform, options)
    if program.syntax == "hlo":
        yield ScriptModule(_plain(with_hidden_constants(program)), platform, options)


def as_written(program: Program, platform: str | None, arguments: Flat) -> Iterator[ScriptModule]:
    """Modules that may compute the program as written, the simplest first. Flags cannot stop the export's folding."""
    program = _plain(execute.prepare(program, arguments).program if stages.needs_lowering(program) else program)
    options = dispatch(runtime.flags_of, Job("", "mlir", platform, strict=True))
    yield ScriptModule(program, platform, options)
    for rewrite_sums in False, True:
        yield ScriptModule(stages.as_written(program, rewrite_sums=rewrite_sums), platform, options)


def device_kind(platform: str | None) -> str:
    return dispatch(runtime.device_kind, Job("", "mlir", platform))


def _plain(program: Program) -> Program:
    """StableHLO with nothing in it but the computation: no source positions, scopes or names of results."""
    if any(isinstance(type_, Token) for type_ in (*parameter_types(program), *result_types(program))):
        raise HloVizError("the module takes or returns a token, which a script cannot pass")
    program = stages.as_input(stages.runnable(program))
    if program.syntax == "hlo":
        program = dynamic_shapes.with_open_parameters(program)
    program = expand(program, lambda instr: [instr._replace(source=None, scope="")])
    program = map_bodies(program, lambda body: replace(body, attrs=without(body.attrs, ("res_attrs",))))
    # A module that is named as its entry is printed with no name, and JAX's compile needs one.
    name = "module" if program.name == program.entry else program.name
    return replace(program, name=name, attrs=without(program.attrs, _ONE_DEVICE))
