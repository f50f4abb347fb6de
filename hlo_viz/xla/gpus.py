"""Describes the GPUs that XLA can compile for without having one, in the text form of its `GpuTargetConfigProto`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

# XLA's numbers for the element types, from its enum `PrimitiveType`.
_S8, _S32, _U8, _U32, _F16, _F32, _F64, _BF16, _F4 = 2, 4, 6, 8, 10, 11, 12, 16, 32
_F8 = (19, 20, 23, 24, 25, 28, 29, 33, 35, 36)


class Gpu(NamedTuple):
    """The figures of one GPU that XLA's passes and cost models read. Sizes are in bytes, and rates in GHz."""

    name: str
    compute_capability: int
    cores: int
    clock: float
    memory: int
    bandwidth: int
    l2_cache: int
    shared_memory: int
    """How much each core has. A block may use all but one kilobyte of it."""
    scalar_units: Mapping[int, tuple[int, int]]
    """For each element type, how many units a core has, and how many ops each does in a cycle."""
    matrix_clock: float
    matrix_ops: Mapping[int, int]
    """For each element type, how many ops each of a core's four tensor cores does in a cycle."""


GPUS = {
    "a100": Gpu(
        "NVIDIA A100-SXM4-80GB", 8, 108, 1.41, 85_100_068_864, 2_039_040_000_000, 41_943_040, 167_936,
        {_S32: (64, 1), _U32: (64, 1), _F16: (64, 2), _F32: (64, 1), _F64: (32, 1), _BF16: (64, 2)},
        1.41, {_S8: 512, _U8: 512, _F16: 256, _F32: 128, _F64: 16, _BF16: 256},
    ),
    "h100": Gpu(
        "NVIDIA H100 80GB HBM3", 9, 132, 1.98, 84_942_979_072, 3_352_320_000_000, 52_428_800, 233_472,
        {_S32: (64, 1), _U32: (64, 1), _F16: (128, 2), _F32: (128, 1), _F64: (64, 1), _BF16: (128, 2)},
        1.8295201, {_S8: 1024, _U8: 1024, _F16: 512, _F32: 256, _F64: 32, _BF16: 512, **dict.fromkeys(_F8, 1024)},
    ),
    "b200": Gpu(
        "NVIDIA B200", 10, 148, 1.965, 191_514_411_008, 7_672_320_000_000, 132_644_864, 233_472,
        {_S32: (64, 1), _U32: (64, 1), _F16: (128, 1), _F32: (128, 1), _F64: (64, 1), _BF16: (128, 1)},
        1.8353101,
        {_S8: 2048, _U8: 2048, _F16: 1024, _F32: 512, _F64: 16, _BF16: 1024, _F4: 4096, **dict.fromkeys(_F8, 2048)},
    ),
}  # fmt: skip

_FIELD = re.compile(r"^ *(\w+): .*\n", re.M)


def config_of(gpu: Gpu) -> str:
    """The GPU's description, with only the fields that every supported version of XLA knows."""
    scalar = [(type_, gpu.clock, *rate) for type_, rate in gpu.scalar_units.items()]
    matrix = [(type_, gpu.clock if type_ == _F64 else gpu.matrix_clock, 4, n) for type_, n in gpu.matrix_ops.items()]
    return f"""gpu_device_info {{
  name: "{gpu.name}"
  device_vendor: "NVIDIA Corporation"
  cuda_compute_capability {{
    major: {gpu.compute_capability}
    minor: 0
    feature_extension: {"ACCELERATED_FEATURES" if gpu.compute_capability >= 9 else "NONE"}
  }}
  core_count: {gpu.cores}
  fpus_per_core: {gpu.scalar_units[_F32][0]}
  clock_rate_ghz: {gpu.clock}
  device_memory_size: {gpu.memory}
  device_address_bits: 64
  memory_bandwidth: {gpu.bandwidth}
  l2_cache_size: {gpu.l2_cache}
  shared_memory_per_core: {gpu.shared_memory}
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: {gpu.shared_memory - 1024}
  registers_per_core_limit: 65536
  registers_per_block_limit: 65536
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  thread_dim_limit_x: 1024
  thread_dim_limit_y: 1024
  thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  scalar_unit_description {{
{_rates(scalar)}  }}
  matrix_unit_description {{
{_rates(matrix)}  }}
  device_interconnect_info {{
    active_links: {18 if gpu.compute_capability >= 9 else 12}
  }}
  driver_version: "13.0.0"
  runtime_version: "12.8.0"
  compile_time_toolkit_version: "12.8.0"
  dnn_version: "9.10.0"
  cub_version: "3.1.2"
}}
platform_name: "CUDA"
device_description_str: "{gpu.name}"
"""


def with_known_fields(config: str) -> str:
    """A description without the fields that an older XLA may not know, and would refuse."""
    known = set(_FIELD.findall(config_of(GPUS["h100"])))
    return _FIELD.sub(lambda field: field[0] if field[1] in known else "", config)


def _rates(rows: list[tuple[int, float, int, int]]) -> str:
    return "".join(
        f"    rate_infos {{\n      key: {type_}\n      value {{\n        clock_rate_ghz: {clock}\n"
        f"        units_per_core: {units}\n        ops_per_clock: {ops}\n      }}\n    }}\n"
        for type_, clock, units, ops in rows
    )
