"""A program and the passes that changed it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hlo_viz.api.module import Module
from hlo_viz.api.step import Step
from hlo_viz.errors import HloVizError
from hlo_viz.ir.records import TraceRecord


@contextmanager
def _partial_trace() -> Iterator[None]:
    try:
        yield
    except HloVizError as error:
        if isinstance(error.trace, TraceRecord):
            error.trace = Trace(error.trace)
        raise


class Trace:
    def __init__(self, record: TraceRecord) -> None:
        self.record = record
        self.initial, self.final = Module(record.initial, record.call), Module(record.final, record.call)
        self.steps = [Step(step, record.call) for step in record.steps]

    def __getitem__(self, key: int | str) -> Step:
        return self.steps[key] if isinstance(key, int) else next(s for s in self.steps if s.name == key)

    def apply(self, *passes: Any) -> Trace:
        from hlo_viz.passes import resolve
        from hlo_viz.rewrite import apply

        with _partial_trace():
            return Trace(apply(self.record, [resolve(each) for each in passes]))

    def compile(self, *, disable: Any = (), options: Any = None) -> Trace:
        from hlo_viz import execute

        with _partial_trace():
            return Trace(execute.compile(self.record, disable=tuple(disable), options=options))

    def until(self, step: Step) -> Trace:
        return Trace(replace(self.record, steps=self.record.steps[: self.record.steps.index(step.record) + 1]))

    def verify(self, *args: Any, exact: bool = False, every: bool = False, **kwargs: Any) -> Any:
        from hlo_viz.analysis.verify import verify

        return verify(self.record, args, kwargs, exact=exact, every=every)


def trace(fn: Any, /, *args: Any, **kwargs: Any) -> Trace:
    from hlo_viz.xla import capture

    with _partial_trace():
        return Trace(capture.trace(fn, *args, **kwargs))


def load(source: Any, *, entry: str | None = None) -> Trace:
    from hlo_viz.formats import load as loading

    return Trace(loading.load(source, entry=entry))


def entries(source: Any) -> list[str]:
    from hlo_viz.formats import load as loading

    return loading.entries(source)
