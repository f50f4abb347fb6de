"""The one file that knows jaxlib's versions and private names. It imports jax when first needed."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any


def mlir_context() -> Any:
    """A new MLIR context with every dialect and pass of the wheel, which allows the dialects that it lacks.

    JAX reuses its own context, so a flag set there would leak into the user's code.
    """
    from jax.extend.lowering import upstream_dialects
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

    _register_passes()
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(upstream_dialects)
    context.load_all_available_dialects()
    for register in (stablehlo.register_dialect, chlo.register_dialect, sdy.register_dialect):
        register(context)
    mhlo.register_mhlo_dialect(context)
    context.allow_unregistered_dialects = True
    return context


@cache
def _register_passes() -> None:
    from jaxlib.mlir.dialects import mhlo, stablehlo

    stablehlo.register_stablehlo_passes()
    mhlo.register_mhlo_passes()


def device_environment() -> dict[str, str]:
    """The variables that give another process the devices that `jax.config` chose for this one."""
    if "jax" not in sys.modules:
        return {}
    import jax

    chosen = {name: jax.config.values[name] for name in ("jax_platforms", "jax_num_cpu_devices")}
    return {name.upper(): str(value) for name, value in chosen.items() if value not in (None, "", -1)}
