"""The one file that knows jaxlib's versions and private names. It imports jax when first needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
    """The variables that give another process the devices that `jax.config` chose for this one, set up alike."""
    if "jax" not in sys.modules:
        return {}
    import jax

    names = ("jax_platforms", "jax_num_cpu_devices", "jax_cpu_flush_subnormals")
    chosen = {name: getattr(jax.config, name, None) for name in names}
    if chosen["jax_cpu_flush_subnormals"]:  # That is the default, as in a process that has not imported JAX.
        del chosen["jax_cpu_flush_subnormals"]
    return {name.upper(): str(value) for name, value in chosen.items() if value not in (None, "", -1)}


@dataclass(frozen=True)
class Lowering:
    """What `Lowered.compile` would hand to XLA, and what the executable would be called with."""

    module: Any
    backend: Any
    devices: Any
    options: Any
    """JAX's CompileOptions, without `overrides`."""
    overrides: Mapping[str, Any]
    """The `compiler_options` given to `jax.jit`."""
    callbacks: tuple[Any, ...]
    constants: tuple[Any, ...]
    """Closed-over arrays that JAX passes ahead of the function's arguments."""
    kept: frozenset[int]
    """Which of the constants and arguments the module has a parameter for."""
    references: tuple[Any, ...]
    """Closed-over mutable arrays, which JAX passes last."""


def lowering_of(lowered: Any) -> Lowering:
    """Takes a `Lowered` apart. Its own `compile` would answer from JAX's caches, and a hit runs no passes."""
    import numpy as np
    from jax._src.interpreters import mlir, pxla

    computation = lowered._lowering
    found = computation.compile_args
    if computation._device_list is None:
        raise ValueError("it was lowered for an abstract mesh, and has no devices to compile for")
    module = computation.stablehlo()
    if found["shape_poly_state"] is not None and found["shape_poly_state"].uses_dim_vars:
        module = mlir.refine_polymorphic_shapes(module)
    free = pxla.get_prop_to_input_output(found["in_shardings"], found["out_shardings"], len(found["ordered_effects"]))
    overrides = dict(computation._compiler_options_kvs)
    devices = np.array(list(computation._device_list), dtype=object)
    options = pxla.create_compile_options(module, found["tuple_args"], *free, found["backend"], devices, overrides)
    return Lowering(
        module=module,
        backend=found["backend"],
        devices=computation._device_list,
        options=options,
        overrides=dict(options.env_option_overrides),
        callbacks=tuple(found["host_callbacks"]),
        constants=tuple(computation.const_args),
        kept=frozenset(found["kept_var_idx"]),
        references=tuple(found["mut"].in_mut) if found["mut"] else (),
    )


def is_ordinary(backend: Any) -> bool:
    """Whether another process gets this backend by its name. That of several hosts, or of a topology, it does not."""
    from jax.extend.backend import backends

    return backend in backends().values() and all(d.process_index == backend.process_index() for d in backend.devices())


def static_arguments(jitted: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The positions and the names that a jitted function declares static."""
    info = getattr(jitted, "_jit_info", None)
    return (info.static_argnums, info.static_argnames) if info else ((), ())


def compile_module(backend: Any, module: Any, devices: Sequence[Any], options: Any, callbacks: Sequence[Any]) -> Any:
    """Compiles a parsed MLIR module with no cache in between."""
    from jax._src import compiler
    from jaxlib import _jax

    return compiler.backend_compile_and_load(backend, module, _jax.DeviceList(tuple(devices)), options, list(callbacks))


def known_flags(backend: Any, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the flags that this version of XLA has."""
    if _takes_flags(backend, tuple(flags.items())):
        return dict(flags)
    return {name: value for name, value in flags.items() if _takes_flags(backend, ((name, value),))}


@cache
def _takes_flags(backend: Any, flags: tuple[tuple[str, Any], ...]) -> bool:
    from jax.errors import JaxRuntimeError
    from jax.extend.backend import get_compile_options
    from jaxlib.mlir import ir

    options = get_compile_options(1, 1, env_options_overrides={**dict(flags), "xla_enable_dumping": False})
    options.executable_build_options.debug_options.xla_dump_to = ""
    empty = ir.Module.parse("module @empty { func.func @main() { return } }", mlir_context())
    try:
        compile_module(backend, empty, backend.devices()[:1], options, ())
    except JaxRuntimeError:  # Only a compile tells whether XLA knows a flag.
        return False
    return True


def to_numpy(shard: Any) -> Any:
    """A copy of one device's buffer. `np.array` would give a bounded dimension its bound in place of its size."""
    return shard._single_device_array_to_np_array_did_copy()[0].copy()


def load_executable(backend: Any, serialized: bytes, devices: Sequence[Any], options: Any) -> Any:
    from jaxlib import _jax

    return backend.deserialize_executable(serialized, _jax.DeviceList(tuple(devices)), options)


def parse_compile_options(serialized: bytes) -> Any:
    from jaxlib import _jax

    return _jax.CompileOptions.ParseFromString(serialized)


def hlo_to_stablehlo(text: str) -> bytes:
    """StableHLO bytecode with the entry's tuples flattened. XLA's parser may abort, so this is for the worker."""
    from jax.extend import mlir
    from jaxlib import _hlo

    return mlir.hlo_to_stablehlo(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())


def initialize_custom_calls() -> None:
    """JAX loads LAPACK while it lowers a call to it, so a process that only compiles would segfault."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()


def tiles_of(sharding: Any, device_count: int) -> tuple[tuple[int, ...], ...]:
    """Each device's tile under one of an executable's shardings."""
    import numpy as np
    from jaxlib import _hlo

    tiled = _hlo.HloSharding.from_proto(sharding)
    if not tiled.is_tiled():
        return ((),) * device_count
    grid = tiled.tile_assignment_dimensions()
    tiles = dict(zip(tiled.tile_assignment_devices(), np.ndindex(*grid)))
    return tuple(tiles[device][: tiled.num_dimensions()] for device in range(device_count))


@contextmanager
def verbose_logging(levels: Mapping[str, int]) -> Iterator[None]:
    """Makes XLA log to standard error, as verbosely as `levels` says for each of its source files."""
    from jaxlib import utils

    before = {file: utils.absl_set_vlog_level(file, level) for file, level in levels.items()}
    utils.absl_set_min_log_level(0)
    try:
        yield
    finally:
        utils.absl_set_min_log_level(int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", 1)))
        for file, level in before.items():
            utils.absl_set_vlog_level(file, level)


def reprint_hlo(text: str) -> str:
    """HLO text as XLA prints it. XLA's parser may abort, so this is for the worker."""
    from jaxlib import _hlo

    return _print_hlo(_hlo.hlo_module_from_text(text))


def print_hlo_proto(data: bytes) -> str:
    """The text of a serialized HloModuleProto. XLA may abort on it, so this is for the worker."""
    from jaxlib import _hlo

    return _print_hlo(_hlo.HloModule.from_serialized_hlo_module_proto(data))


def _print_hlo(module: Any) -> str:
    from jaxlib import _hlo

    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    return module.to_string(options)


def enable_inlining(context: Any) -> None:
    """Without this, MLIR's `inline` pass quietly leaves every `func.call` alone. Only Mosaic's bindings offer it."""
    from jaxlib.mlir._mlir_libs import _mosaic_gpu_ext

    _mosaic_gpu_ext.register_inliner_extensions(context)
