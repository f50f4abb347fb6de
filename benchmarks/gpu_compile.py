"""Tracing a train step for an H100 that is not there, against a plain compile for it. Needs `cuda-compile`."""

from statistics import median
from typing import Any

import jax
from jax.experimental.topologies import get_topology_desc

import hlo_viz as hv
from benchmarks.measure import at_most, report_ratio, seconds, start_table
from hlo_viz.examples import transformer
from hlo_viz.xla.gpus import GPUS, config_of

LAYERS = 6
PAIRS = 5


def plain_compile(layers: int, device: Any) -> float:
    train_step, shapes = transformer.make(layers)
    whole = jax.NamedSharding(jax.sharding.Mesh([device], "device"), jax.P())
    placed = jax.tree.map(lambda shape: jax.ShapeDtypeStruct(shape.shape, shape.dtype, sharding=whole), shapes)
    return seconds(lambda: jax.jit(train_step).lower(*placed).compile())


def trace_and_picture(layers: int) -> tuple[float, float]:
    """Returns the seconds of `hv.trace` on the CPU, and then those of the GPU's trace with its first picture."""
    train_step, shapes = transformer.make(layers)
    traces: list[hv.Trace] = []
    on_cpu = seconds(lambda: traces.append(hv.trace(train_step, *shapes)))
    return on_cpu, seconds(lambda: traces[0].compile(target="h100").widget().to_svg())


def main() -> None:
    (device,) = get_topology_desc("", "cuda", target_config=config_of(GPUS["h100"]), topology="1x1x1").devices
    rounds = [(*trace_and_picture(layers), plain_compile(layers, device)) for layers in (1, *[LAYERS] * PAIRS)]
    on_cpu, on_gpu, plain = map(median, zip(*rounds[1:]))
    start_table()
    report_ratio("Compile a trace for the H100 and draw the viewer's first picture", on_gpu, plain, at_most(1.5))
    report_ratio("The same, with the `hv.trace` on the CPU that comes first", on_cpu + on_gpu, plain, at_most(1.5))


if __name__ == "__main__":
    main()
