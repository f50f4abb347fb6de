"""Finds the devices that XLA compiles for when they are not this machine's own."""

from __future__ import annotations

import math
import os
import re
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from hlo_viz import jaxlib_api
from hlo_viz.errors import HloVizError
from hlo_viz.formats import files
from hlo_viz.ir.call import Target
from hlo_viz.prose import listed
from hlo_viz.xla.gpus import GPUS, config_of, with_known_fields

CPU = "cpu"
MOST_DEVICES = 4096
NOTE = (
    "This was compiled without the device, so it is not autotuned: a real one may get other kernels. "
    "Runs use this machine's own backend."
)

_PER_HOST = 8
_INSTALL = "pip install 'hlo-viz[cuda-compile]'"
_PLUGINS = ("jax-cuda12-plugin", "jax-cuda13-plugin")
_CONFIG_FILE = "gpu_target_config.pbtxt"
_NAME = re.compile(r"(?P<gpu>[a-z]\d+)(?:x(?P<count>[1-9]\d{0,8}))?")
_DESCRIPTION = re.compile(r'^device_description_str: "([^"\\\n]{1,80})"', re.M)

_of_this_process: dict[Target, list[Any]] = {}
"""The devices of the targets that the user's own code made."""


def named(name: str | os.PathLike[str]) -> Target:
    """The target that `h100`, `h100x8`, a target config's path or a dump's folder stands for."""
    match = _NAME.fullmatch(name.lower()) if isinstance(name, str) else None
    if match and match["gpu"] in GPUS:
        gpu = GPUS[match["gpu"]]
        target = Target(gpu.name, "gpu", config_of(gpu), int(match["count"] or 0))
    elif isinstance(name, str | os.PathLike) and name and os.path.exists(path := os.path.expanduser(name)):
        target = _from_file(Path(path))
    else:
        raise HloVizError(
            f"there is no target {name!r}. Give one of {listed([*GPUS, CPU])}, a GPU with a number of devices as in "
            f"h100x8, or the path of a dump or of its {_CONFIG_FILE}"
        )
    _require_plugin()
    return target


def of_backend(backend: Any) -> Target:
    """The target for a backend that has no name: a topology that the user described, or one that spans hosts."""
    devices = jaxlib_api.all_devices_of(backend)
    platform = jaxlib_api.platform_of(backend)
    topology = jaxlib_api.serialize_topology(backend) if platform == "gpu" else b""
    target = Target(devices[0].device_kind, platform, count=len(devices), topology=topology, identity=id(backend))
    _of_this_process[target] = devices
    return target


def require_devices(target: Target, needed: int) -> None:
    if target.count and needed > target.count:
        raise HloVizError(f"the module is for {needed} devices, and the target has {target.count}")
    if target.config and max(needed, target.count) > MOST_DEVICES:
        raise HloVizError(f"a target can have at most {MOST_DEVICES:,} devices")


def devices_of(target: Target, needed: int) -> list[Any]:
    """At least `needed` of the target's devices. It works in the worker only for a target that `is_portable`."""
    return _of_this_process.get(target) or _described(target, target.count or needed)


@cache  # The devices of two topologies cannot be used together, so each is made once.
def _described(target: Target, count: int) -> list[Any]:
    if target.topology:
        return jaxlib_api.topology_devices(target.topology)
    from jax.errors import JaxRuntimeError
    from jax.experimental.topologies import get_topology_desc

    shape = f"1x{math.ceil(count / _PER_HOST)}x{min(count, _PER_HOST)}"
    for config in target.config, with_known_fields(target.config):
        try:
            return list(get_topology_desc("", "cuda", target_config=config, topology=shape).devices)
        except JaxRuntimeError as error:
            reason = str(error)
    raise HloVizError(f"this version of XLA cannot read the description of the {target.name}: {reason}")


def _from_file(path: Path) -> Target:
    if path.is_dir():
        found = sorted(entry.path for entry in files.files_under(path) if entry.name.endswith(_CONFIG_FILE))
        if not found:
            raise HloVizError(f"{path} has no {_CONFIG_FILE}, which XLA writes when it dumps a GPU's passes")
        path = Path(found[0])
    config = files.decode(files.read_bytes(path))
    if "cuda_compute_capability" not in config:
        raise HloVizError(f"{path} does not describe an NVIDIA GPU, as the {_CONFIG_FILE} in a dump does")
    description = _DESCRIPTION.search(config)
    return Target(description[1] if description else "GPU", "gpu", config)


def _require_plugin() -> None:
    versions = [each.version for name in _PLUGINS for each in metadata.distributions(name=name)]
    if not versions:
        raise HloVizError(f"compiling for a GPU needs XLA's CUDA plugin, but no GPU or driver. Run: {_INSTALL}")
    if (wanted := metadata.version("jaxlib")) not in versions:
        raise HloVizError(f"XLA's CUDA plugin has version {versions[0]}, and jaxlib has {wanted}. Run: {_INSTALL}")
