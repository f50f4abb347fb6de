"""Decides whether a job goes to the worker, or needs something that only the user's process has."""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from hlo_viz import worker
from hlo_viz.errors import HloVizError
from hlo_viz.xla.job import Job

T = TypeVar("T")

_NO_HANDLER = re.compile(r"No FFI handler registered|No registered implementation for|Custom call target .* not")


def dispatch(
    function: Callable[..., T],
    job: Job,
    *args: Any,
    callbacks: tuple[Any, ...] = (),
    timeout: float | None = worker.TIMEOUT,
) -> T:
    """Calls one of `runtime`'s functions. In the user's process there is no time limit and no guard against aborts."""
    if callbacks or _on_tpu(job.platform):
        return function(job, *args, callbacks)
    try:
        return worker.call(function, job, *args, (), timeout=timeout)
    except HloVizError as error:
        # XLA looks handlers up last, so it has been through the whole module by now and did not abort.
        if "jax" not in sys.modules or not _NO_HANDLER.search(str(error)):
            raise
    return function(job, *args, callbacks)


@cache
def _on_tpu(platform: str | None) -> bool:
    """A TPU belongs to one process."""
    if platform is not None or importlib.util.find_spec("libtpu") is None:
        return platform == "tpu"
    import jax

    return jax.default_backend() == "tpu"
