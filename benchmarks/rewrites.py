"""Ten times as many rewrites, in a chain and side by side: the time and memory of applying a pass, and of saving it."""

import gc
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import hlo_viz as hv
from benchmarks.measure import report, seconds

TYPE = "tensor<4x8xf32>"


def program(count: int, *, wide: bool) -> str:
    """LeakyRelus, each of the one before; or each of the argument, and all returned."""
    lines = [f'%v{n + 1} = "tf.LeakyRelu"(%v{0 if wide else n}) : ({TYPE}) -> {TYPE}' for n in range(count)]
    results = [f"%v{n + 1}" for n in range(0 if wide else count - 1, count)]
    types = ", ".join([TYPE] * len(results))
    body = "\n".join([*lines, f"return {', '.join(results)} : {types}"])
    return f"func.func @main(%v0: {TYPE}) -> ({types}) {{\n{body}\n}}"


def lower(trace: hv.Trace) -> object:
    """Also opens the last module and one in the middle, as stepping through the pass would."""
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
    """Also opens a module in the middle of the loaded pass."""
    with tempfile.TemporaryDirectory() as folder:
        lowered.save(Path(folder, "t.hlotrace"))
        rewrites = hv.load(Path(folder, "t.hlotrace")).steps[0].rewrites
    return rewrites[len(rewrites) // 2].after.nodes


def main() -> None:
    for shape in ("in a chain", "side by side"):
        traces = [hv.load(program(count, wide=shape == "side by side")) for count in (5000, 500)]
        work = f"5,000 rewrites {shape}, against 500"
        report(f"{work}: time", *(seconds(partial(lower, trace), 3) for trace in traces), "15 or less")
        report(f"{work}: memory", *map(peak_megabytes, traces), "15 or less", "MB")
        lowered = [trace.apply("legalize-tf") for trace in traces]
        report(f"{work}: saving and loading", *(seconds(partial(save_and_load, t), 3) for t in lowered), "15 or less")


if __name__ == "__main__":
    main()
