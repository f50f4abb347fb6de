"""One pass."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from hlo_viz.api.module import Module
from hlo_viz.ir.records import StepRecord


class Step:
    def __init__(self, record: StepRecord, call: Any) -> None:
        self.record, self.call, self.name = record, call, record.name
        self.before, self.after = Module(record.before, call), Module(record.after, call)

    @property
    def diff(self) -> Any:
        from hlo_viz.analysis.diff import step_diff

        d = step_diff(self.record)
        after = {key: [self.after.node(n) for n in getattr(d, key)] for key in ("added", "changed", "moved")}
        return SimpleNamespace(removed=[self.before.node(n) for n in d.removed], **after)

    @property
    def rewrites(self) -> Any:
        from hlo_viz.analysis.rewrites import rewrites

        return [
            SimpleNamespace(
                record=r, name=r.name, before=Module(r.before, self.call), after=Module(r.after, self.call),
                removed=[Module(r.before).node(n) for n in r.removed], added=[Module(r.after).node(n) for n in r.added],
            )
            for r in (self.record.rewrites if self.record.rewrites is not None else rewrites(self.record, self.call))
        ]

    @property
    def declined(self) -> Any:
        return [SimpleNamespace(name=d.name, node=self.after.node(d.node), reason=d.reason) for d in self.record.declined]


def diff(a: Module, b: Module) -> Step:
    return Step(StepRecord("diff", a.snapshot, b.snapshot, "xla"), a.call)
