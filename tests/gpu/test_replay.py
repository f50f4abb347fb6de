"""Takes programs through the H100's pipeline, and replays each of their snapshots."""

from dataclasses import replace

import numpy as np
import pytest

from hlo_viz.ir.call import Flat, TracedCall
from hlo_viz.ops.libraries import library_of, routine_of
from hlo_viz.widget.explanations import of_pass
from hlo_viz.xla import runtime
from hlo_viz.xla.dispatch import dispatch
from hlo_viz.xla.prepare import stages
from hlo_viz.xla.run import Prepared
from tests.gpu import programs

pytestmark = pytest.mark.usefixtures("cuda_plugin")

CASES = [
    (programs.attention, {}, {"Triton"}),
    (programs.attention_bf16, {}, {"Triton"}),
    (programs.dense_layers, programs.WITHOUT_TRITON, {"cuBLAS matmul"}),
    (programs.convolutions, {}, {"cuDNN convolution", "cuDNN input gradient", "cuDNN kernel gradient"}),
    (programs.scan, {}, {"while"}),
    (programs.sort, {}, {"top-k kernel"}),
    (programs.four_devices, {}, {"all-gather", "reduce-scatter"}),
]


def distinct(modules):
    """Leaves out each module that would be replayed as the one before it, as it is after a pass that renames ops."""
    previous = None
    for module in modules:
        instrs = stages.as_input(stages.runnable(module._program)).instrs
        numbers = {name: number for number, name in enumerate(instrs)}
        key = [(i.op, i.types, i.attrs, [numbers[name] for name, _ in i.operands]) for i in instrs.values()]
        if key != previous:
            yield module
        previous = key


@pytest.mark.parametrize(("make", "options", "kernels"), CASES, ids=[case[0].__name__ for case in CASES])
def test_each_snapshot_gives_the_initial_result_on_the_cpu_and_compiles_as_written_for_cuda(make, options, kernels):
    start, arguments = make()
    trace = start.compile(target="h100", options=options)
    instrs = trace.final._program.instrs.values()
    assert kernels <= {
        routine.label if (routine := routine_of(i)) else library_of(i) or i.op.removesuffix("-start") for i in instrs
    }
    assert [step.name for step in trace.steps if not of_pass(step.name)] == []
    expected = start.initial.run(*arguments)
    tolerance = 2e-2 if arguments[0].dtype.itemsize == 2 else 1e-4
    for module in distinct(step.after for step in trace.steps):
        for result, wanted in zip(module.run(*arguments), expected, strict=True):
            assert result.dtype == wanted.dtype
            np.testing.assert_allclose(np.float64(result), np.float64(wanted), tolerance, tolerance / 10)
        job = Prepared(stages.runnable(module._program), Flat(), TracedCall(platform="gpu")).job(optimize=False)
        dispatch(runtime.attempt, replace(job, target=trace._record.call.target))
