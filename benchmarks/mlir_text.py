"""Reading and writing a train step's StableHLO, against what JAX and MLIR themselves take."""

import jax
from jaxlib.mlir import ir

from benchmarks.measure import report, seconds
from hlo_viz.examples.transformer import make
from hlo_viz.formats import mlir
from hlo_viz.jaxlib_api import mlir_context


def main() -> None:
    function, shapes = make(6)
    lowered = jax.jit(function).lower(*shapes)
    module, text, context = lowered.compiler_ir(), lowered.as_text(debug_info=True), mlir_context()
    program = mlir.from_module(module)
    rows = {
        "JAX's module to our IR, against its compile": (lambda: mlir.from_module(module), seconds(lowered.compile)),
        "Reading StableHLO, against MLIR's parser": (
            lambda: mlir.read(text),
            seconds(lambda: ir.Module.parse(text, context), 5),
        ),
        "Writing StableHLO, against MLIR's printer": (
            lambda: mlir.write(program),
            seconds(lambda: module.operation.get_asm(enable_debug_info=True), 5),
        ),
    }
    for work, (ours, baseline) in rows.items():
        report(work, seconds(ours, 5), baseline, "none")


if __name__ == "__main__":
    main()
