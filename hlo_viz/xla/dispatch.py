"""Decides whether a job goes to the worker, or needs something that only the user's process has."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from hlo_viz import worker
from hlo_viz.xla.job import Job
from hlo_viz.xla.runtime import NoHandler, platform_of

T = TypeVar("T")

_needs_users_handlers: set[int] = set()
"""The hashes of jobs that the worker has already failed on."""


def dispatch(
    function: Callable[..., T],
    job: Job,
    *args: Any,
    callbacks: tuple[Any, ...] = (),
    timeout: float | None = worker.TIMEOUT,
) -> T:
    """Calls one of `runtime`'s functions. In the user's process there is no time limit and no guard against aborts."""
    if callbacks or _on_tpu(job.platform) or hash(job) in _needs_users_handlers:
        return function(job, *args, callbacks)
    try:
        return worker.call(function, job, *args, (), timeout=timeout)
    except NoHandler:
        if "jax" not in sys.modules:
            raise
    # The user may have registered it. XLA looks handlers up last, so it has been through the module with no abort.
    result = function(job, *args, callbacks)
    _needs_users_handlers.add(hash(job))
    return result


@cache
def platform_name(platform: str | None) -> str:
    """The backend's name, which for the default one is asked of the process that would compile."""
    return platform or dispatch(platform_of, Job("", "hlo"))


@cache
def _on_tpu(platform: str | None) -> bool:
    """A TPU belongs to one process."""
    if platform is not None or importlib.util.find_spec("libtpu") is None:
        return platform == "tpu"
    import jax

    return jax.default_backend() == "tpu"
