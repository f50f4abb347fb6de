"""What capturing the passes and replaying a snapshot cost, against a plain compile of the 6-layer train step."""

import jax

from benchmarks.measure import report, seconds
from hlo_viz import execute
from hlo_viz.examples import transformer
from hlo_viz.xla.capture import trace


def main() -> None:
    # A new function each time, so that nothing comes from JAX's caches.
    def plain() -> object:
        step, shapes = transformer.make(6)
        return jax.jit(step).lower(*shapes).compile()

    def traced() -> object:
        step, shapes = transformer.make(6)
        return trace(step, *shapes)

    baseline = seconds(plain, repeat=3)
    report("Trace, without the first picture", seconds(traced, repeat=3), baseline, "below 1.5")

    step, shapes = transformer.make(6)
    record, args = trace(step, *shapes), transformer.fill(shapes)
    compilation = record.steps[0].compilation
    assert compilation
    rows = {
        "First snapshot as written, with the worker's start": lambda: execute.run(
            record.initial.program, args, call=record.call
        ),
        "The same again": lambda: execute.run(record.initial.program, args, call=record.call),
        "Last snapshot as written": lambda: execute.run(record.final.program, args, call=record.call),
        "The real executable": lambda: execute.real(compilation, args, call=record.call),
    }
    for work, run in rows.items():
        report(work, seconds(run), baseline, "none")


if __name__ == "__main__":
    main()
