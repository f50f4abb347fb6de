"""Compiles and runs the labelled programs, and keeps the results in a folder so that scoring again is quick."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.lineage import labels, models, values
from hlo_viz import rewrite
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlotrace, mlir
from hlo_viz.formats.load import load
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import StepRecord, TraceRecord, trace_of
from hlo_viz.passes import registry
from hlo_viz.xla import execute

# Programs of the corpus that compile for the CPU in a few seconds, as patterns of their paths.
_DEVELOPMENT = (
    "hlo/*mha_block_1x12x128x64_bf16.hlo",
    "hlo/*linx.frag_0100.module_0009.hlo",
    "hlo/*linx.slow_0428.module_0003.hlo",
    "hlo/*resnet50_keras_jax_f32.hlo",
    "hlo/*__cholesky.hlo",
    "hlo/*jax.b380442861.hlo",
    "hlo/*fully_connected_reference_model.hlo",
    "hlo/*depthwise_conv_3x3_1x256x56x56_bf16.hlo",
    "hlo/*mobilenet_v2.hlo",
    "hlo_dumps/*/neural-tangents/*",
)
_HELD_OUT = (
    "hlo/*linx.frag_0428.module_0002.hlo",
    "hlo/*argsort_axis_1024x512_bf16.hlo",
    "hlo_dumps/*/ott/*",
    "hlo_dumps/*/maml_flax/*",
    "hlo_dumps/*/jaxrl/*td_target*",
    "hlo_dumps/*/Scale-Mixtures-of-NNGP/*",
    "hlo_dumps/*/BayesNewton/*",
)


class Case(NamedTuple):
    family: str
    record: TraceRecord
    sums: list[values.Sums]
    """For each snapshot. The corpus's programs are not run, since most are too large to interpret."""


def corpus() -> Path:
    return Path(os.environ["HLO_VIZ_CORPUS"])


def _models(*, held_out: bool) -> list[tuple[str, Callable]]:
    families = models.HELD_OUT if held_out else models.DEVELOPMENT
    return [(family, model) for family, members in families.items() for model in members]


def cases(folder: Path, *, held_out: bool, target: str | None = None) -> Iterator[Case]:
    """With a `target`, only the models are compiled, and none is run."""
    for family, model in _models(held_out=held_out):
        path = folder / f"{model.__name__}.hlotrace"
        record = _compiled(path, partial(_lowered, model), target)
        yield Case(family, record, [] if target else _sums(path.with_suffix(".npz"), record))
    for pattern in () if target else _HELD_OUT if held_out else _DEVELOPMENT:
        (path,) = corpus().glob(pattern)
        yield Case("corpus", _compiled(folder / f"{path.stem}.hlotrace", partial(_read, path)), [])


def recompiled(folder: Path, other: Path, *, held_out: bool) -> Iterator[TraceRecord]:
    """For each model that another version of jax left in `other`, a step from its final program to this version's."""
    for _, model in _models(held_out=held_out):
        theirs, path = load(other / f"{model.__name__}.hlotrace"), folder / f"{model.__name__}.again.hlotrace"
        ours = _compiled(path, lambda: theirs.initial.program)  # noqa: B023
        yield TraceRecord(model.__name__, theirs.final, (StepRecord("diff", theirs.final, ours.final, "xla"),))


def _lowered(model: Callable) -> Program:
    return labels.labelled(mlir.from_module(model().compiler_ir()))


def _read(path: Path) -> Program:
    return labels.labelled(load(path).initial.program)


def _compiled(path: Path, make: Callable[[], Program], target: str | None = None) -> TraceRecord:
    if not path.exists():
        hlotrace.save(execute.compile(trace_of(make()), target=target), path)
    return replace(load(path), name=path.stem.rpartition("__")[2])


def _sums(path: Path, record: TraceRecord) -> list[values.Sums]:
    snapshots = [record.initial, *(step.after for step in record.steps)]
    if not path.exists():
        given = values.arguments(record.initial.program)
        found = [values.sums(snapshot.program, given, record.call) for snapshot in snapshots]
        keys = [f"{at} {name}" for at, sums in enumerate(found) for name, rows in sums.items() for _ in rows]
        np.savez(path, keys=keys, rows=np.concatenate([rows for sums in found for rows in sums.values()]))
    saved = np.load(path)
    keys, starts, counts = np.unique(saved["keys"], return_index=True, return_counts=True)
    rows, result = saved["rows"], [{} for _ in snapshots]
    for key, start, count in zip(keys, starts, counts):
        at, name = key.split()
        result[int(at)][name] = rows[start : start + count]
    return result


def journals() -> Iterator[StepRecord]:
    """Our own passes on the corpus's TFLite models, and on the tests of LiteRT and TensorFlow."""
    lite = ("tfl-device-transform", "legalize-tfl")
    inputs = {"tfl/*.mlir": lite, "tflite/*.tflite": lite, "tf/2024-04/*.mlir": ("legalize-tf",)}
    for pattern, passes in inputs.items():
        for record in map(load, sorted(corpus().glob(pattern))):
            for entry in record.entries if record.reopen else [None]:
                with suppress(HloVizError):
                    yield from _applied(record.reopen(entry) if entry else record, *passes)


def _applied(record: TraceRecord, *passes: str) -> list[StepRecord]:
    return [step for step in rewrite.apply(record, map(registry.resolve, passes)).steps if step.rewrites]
