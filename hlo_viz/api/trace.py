"""A program, and the passes that changed it."""

from __future__ import annotations

import io
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table

from hlo_viz import rewrite
from hlo_viz.api import displayable
from hlo_viz.api.displayable import FilePath, Viewable
from hlo_viz.api.module import Module, TracedNode
from hlo_viz.api.nan import FirstNan, first_nan
from hlo_viz.api.progress import progress_bar
from hlo_viz.api.report import Report
from hlo_viz.api.step import Step
from hlo_viz.changes.diff import step_diff
from hlo_viz.changes.history import History, history
from hlo_viz.changes.rewrites import inferred, rewrites
from hlo_viz.errors import HloVizError, NotFound
from hlo_viz.formats import hlotrace
from hlo_viz.formats import load as loading
from hlo_viz.ir.node import Node
from hlo_viz.ir.records import TraceRecord
from hlo_viz.output import write_file
from hlo_viz.passes import registry
from hlo_viz.verify import Tolerance, verify
from hlo_viz.widget import page
from hlo_viz.widget.timeline import Timeline
from hlo_viz.xla import execute
from hlo_viz.xla.capture import compilation, large_constants

if TYPE_CHECKING:
    from hlo_viz.widget.notebook import Viewer

_COUNTS = ("added", "removed", "changed", "moved")


class Trace(Viewable):
    """A value: every method returns something new and leaves the trace as it was."""

    def __init__(self, record: TraceRecord) -> None:
        self.record = record
        modules = [Module(record, each) for each in (record.initial, *(step.after for step in record.steps))]
        self._modules = modules
        self._steps = [Step(record, i, modules[i], modules[i + 1]) for i in range(len(record.steps))]

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def notes(self) -> list[str]:
        """What there is to know of the input: that it is cut short, or is the largest module of several."""
        return list(self.record.notes)

    @property
    def initial(self) -> Module:
        return self._modules[0]

    @property
    def final(self) -> Module:
        return self._modules[-1]

    @property
    def steps(self) -> list[Step]:
        return list(self._steps)

    def __getitem__(self, key: int | str) -> Step:
        """A step by its index, or the first step of that name."""
        if isinstance(key, str):
            found = [step for step in self._steps if step.name == key]
            names = ", ".join(dict.fromkeys(step.name for step in self._steps)) or "none"
            if not found:
                raise NotFound(f"no pass named {key!r} changed this program; those that did are: {names}")
            return found[0]
        if not -len(self._steps) <= operator.index(key) < len(self._steps):
            raise NotFound(f"there is no step {key}: this trace has {len(self._steps)}")
        return self._steps[key]

    def __contains__(self, key: object) -> bool:
        """Whether a step is one of this trace's, or a pass of that name changed the program: `"fusion" in t`."""
        return any(step.record is key.record if isinstance(key, Step) else step.name == key for step in self._steps)

    def first_nan(self, /, *args: Any, timeout: float = execute.TIMEOUT, **kwargs: Any) -> FirstNan | None:
        """Finds where a NaN that reaches an output was born, and the infinity that led to it.

        Args:
            *args, **kwargs: The function's arguments. By default, those given to `trace`, or else made-up ones.
            timeout: The seconds that one run may take.

        Returns:
            None if no output has a NaN, as written or compiled. Otherwise its `node`, `source`, `element` and more.

        Example:
            >>> hv.trace(jnp.log, jnp.array([1.0, -1.0])).first_nan().element
            (1,)
        """
        return first_nan(self.record, args, kwargs, timeout)

    def apply(self, *passes_: Any) -> Trace:
        """A longer trace. Each argument is a pass's name, a pass from `hv.passes`, a pattern or a list of patterns."""
        with _trace_so_far():
            return Trace(rewrite.apply(self._branch, [registry.resolve(each) for each in passes_]))

    def compile(
        self,
        disable: str | Iterable[str] = (),
        options: Mapping[str, Any] | None = None,
        *,
        like: Sequence[Any] | None = None,
    ) -> Trace:
        """On through XLA's pipeline, which starts again if the trace has been through it.

        `like` gives example arguments, which fix dynamic shapes.
        """
        disable = [disable] if isinstance(disable, str) else disable
        with _trace_so_far():
            return Trace(execute.compile(self._branch, disable=disable, options=options, like=like))

    def until(self, step: Step | int | str) -> Trace:
        """A shorter trace, whose last step is `step`."""
        record = (step if isinstance(step, Step) else self[step]).record
        if record not in self.record.steps:
            raise NotFound(f"{step!r} is a step of another trace")
        count = self.record.steps.index(record) + 1
        idle = tuple((position, name) for position, name in self.record.idle if position < count)
        return Trace(replace(self.record, steps=self.record.steps[:count], idle=idle, failure=None))

    def history(self, node: Node | str) -> History:
        """Where a node came from and what became of it. A name is looked up in the last module that has it."""
        name = node.name if isinstance(node, Node) else node.removeprefix("%")
        own = [module for module in self._modules if isinstance(node, TracedNode) and module == node.module]
        for module in own or reversed(self._modules):
            if name in module.program.instrs:
                return history(self.record, name, self._modules.index(module))
        raise NotFound(f"no step of this trace has a node named {name!r}")

    def verify(
        self,
        /,
        *args: Any,
        exact: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        every: bool = False,
        timeout: float = execute.TIMEOUT,
        **kwargs: Any,
    ) -> Report:
        """Finds the step, the rewrite and the source line at which the result changes.

        Args:
            *args, **kwargs: The program's arguments. By default they are those given to `trace`, or else seeded random
                and edge values.
            exact: Whether any other bits count as a change.
            rtol, atol: Your own tolerances. By default each element may differ by its own measured rounding.
            every: Whether to run each step of a long trace, and so find a change that a later step undoes.
            timeout: The seconds that one run may take.

        Returns:
            A `Report`, whose `outcome` is `same`, `rounding`, `changed` or `inconclusive`.

        Example:
            >>> hv.trace(lambda x: jnp.floor(x / 41.0), jnp.float32(41)).verify().culprit.name
            'algsimp'
        """
        tolerance = Tolerance(exact, rtol, atol)
        with progress_bar() as progress:
            verdict = verify(
                self.record, args, kwargs, tolerance=tolerance, every=every, timeout=timeout, progress=progress
            )
        return Report(verdict, self if verdict.record is self.record else Trace(verdict.record))

    def save(self, path: FilePath, *, full_source: bool = False, arguments: bool = False) -> None:
        """Writes a `.hlotrace`.

        It holds only the source lines that nodes name, or with `full_source` the whole of those files. With `arguments`
        it also holds the values given to `trace`, and the arrays that the function closed over.
        """
        steps = []
        with progress_bar() as progress:
            for i, step in enumerate(self.record.steps):
                progress(i, len(self._steps), f"reading the rewrites of {step.name}")
                # XLA's log can be had only here. What is inferred from the diff can be inferred again anywhere.
                steps.append(replace(step, rewrites=rewrites(step, self.record.call)) if step.compilation else step)
            # A saved trace cannot compile again to fetch its constants. It has them, or else says that it does not.
            notes = tuple(note for note in self.record.notes if note != large_constants.NOTE)
            record = replace(self.record, steps=tuple(steps), notes=notes)
            hlotrace.save(record, Path(path), full_source=full_source, arguments=arguments, progress=progress)

    def to_html(self, path: FilePath | None = None, *, max_bytes: int = page.BUDGET) -> str:
        """One offline page with the viewer. Past `max_bytes` it leaves views out, and says which."""
        with progress_bar() as progress:
            text = page.to_html(self.record, max_bytes, progress)
        if path is not None:
            write_file(path, text)
        return text

    def widget(self, **traits: Any) -> Viewer:
        return displayable.open_viewer(Timeline(self.record), **traits)

    def summary(self) -> list[dict[str, Any]]:
        """One row for each step: its index, name, pipeline, counts, and the nodes after it."""
        rows = []
        with progress_bar() as progress:
            for step in self._steps:
                progress(step.index, len(self._steps), step.name)
                counts = dict(zip(_COUNTS, step_diff(step.record).counts()))
                names = {"index": step.index, "name": step.name, "pipeline": list(step.pipeline)}
                rows.append({**names, **counts, "nodes": len(step.after.program.instrs)})
        return rows

    def __str__(self) -> str:
        numbers = (Column(name, justify="right") for name in (*_COUNTS, "nodes"))
        table = Table(Column("#", justify="right"), "pass", *numbers, "pipeline", box=None, pad_edge=False)
        table.add_row("", "(input)", *[""] * len(_COUNTS), f"{len(self.initial.program.instrs):,}")
        for row in self.summary():
            counts = (f"{row[key]:,}" if row[key] else "" for key in (*_COUNTS, "nodes"))
            table.add_row(str(row["index"]), row["name"], *counts, " / ".join(row["pipeline"]))
        text = io.StringIO()
        Console(file=text, width=1000, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
        return "\n".join([self._headline, *self.notes, *map(str.rstrip, text.getvalue().splitlines())])

    @property
    def _branch(self) -> TraceRecord:
        """What a longer trace starts from. Its viewer offers no other entries, which would lack the new steps."""
        return replace(self.record, reopen=None)

    @property
    def _headline(self) -> str:
        return " · ".join(filter(None, (self.name, self.record.outline)))

    def __repr__(self) -> str:
        return f"<Trace {self._headline}>"


@contextmanager
def _trace_so_far() -> Iterator[None]:
    """Hands the user a failed call's steps as a Trace."""
    try:
        yield
    except HloVizError as error:
        if isinstance(error.trace, TraceRecord):
            error.trace = Trace(error.trace)
        raise


def trace(fn: Any, /, *args: Any, **kwargs: Any) -> Trace:
    """Takes a function, a jitted function or a `jax.stages.Lowered` through all of XLA, on the default backend."""
    with _trace_so_far():
        return Trace(compilation.trace_and_prepare(fn, args, kwargs, inferred))


def load(source: FilePath, *, entry: str | None = None) -> Trace:
    """Opens IR text, a file, a dump folder or an archive, told apart by content. `entry` picks a module or function."""
    return Trace(loading.load(source, entry=entry))


def entries(source: FilePath) -> list[str]:
    """The names that `load` takes as `entry`."""
    return loading.entries(source)
