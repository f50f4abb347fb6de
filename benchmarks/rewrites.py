"""How the time and memory to apply a pass, and the time to save it, grow with ten times as many rewrites."""

import gc
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import hlo_viz as hv
from benchmarks.measure import at_most, report_ratio, seconds, start_table

TYPE = "tensor<4x8xf32>"


def program(count: int, *, wide: bool) -> str:
    """Returns a chain of LeakyRelus or, if `wide`, LeakyRelus that all take the argument and are all returned."""
    lines = [f'%v{n + 1} = "tf.LeakyRelu"(%v{0 if wide else n}) : ({TYPE}) -> {TYPE}' for n in range(count)]
    results = [f"%v{n + 1}" for n in range(0 if wide else count - 1, count)]
    types = ", ".join([TYPE] * len(results))
    body = "\n".join([*lines, f"return {', '.join(results)} : {types}"])
    return f"func.func @main(%v0: {TYPE}) -> ({types}) {{\n{body}\n}}"


def lower(trace: hv.Trace) -> object:
    """Applies the pass, and opens the last module and one in the middle, as stepping through the pass would."""
    lowered = trace.apply("legalize-tf")
    rewrites = lowered.steps[0].rewrites
    return lowered, lowered.final.nodes, rewrites[len(rewrites) // 2].after.nodes


def peak_megabytes(trace: hv.Trace) -> float:
    gc.collect()
    tracemalloc.start()
    lower(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def save_and_load(lowered: hv.Trace) -> object:
    """Saves and loads the trace, and opens a module in the middle of the loaded pass."""
    with tempfile.TemporaryDirectory() as folder:
        lowered.save(Path(folder, "t.hlotrace"))
        rewrites = hv.load(Path(folder, "t.hlotrace")).steps[0].rewrites
    return rewrites[len(rewrites) // 2].after.nodes


def main() -> None:
    start_table()
    for shape in ("in a chain", "side by side"):
        traces = [hv.load(program(count, wide=shape == "side by side")) for count in (5000, 500)]
        work = f"5,000 rewrites {shape}, against 500"
        report_ratio(f"{work}: time", *(seconds(partial(lower, trace), 3) for trace in traces), at_most(15))
        report_ratio(f"{work}: memory", *map(peak_megabytes, traces), at_most(15), "MB")
        lowered = [trace.apply("legalize-tf") for trace in traces]
        report_ratio(
            f"{work}: saving and loading", *(seconds(partial(save_and_load, t), 3) for t in lowered), at_most(15)
        )


if __name__ == "__main__":
    main()
