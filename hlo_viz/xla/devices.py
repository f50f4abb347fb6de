"""How many devices a module is for, and whether it describes the whole computation or one device's share."""

from __future__ import annotations

from dataclasses import dataclass

from hlo_viz.ir.ops import opcode
from hlo_viz.ir.program import Program
from hlo_viz.xla.edits import call_target

_COUNT_KEYS = {"hlo": ("replica_count", "num_partitions"), "mlir": ("mhlo.num_replicas", "mhlo.num_partitions")}
_ACROSS_DEVICES = frozenset(
    {
        "all-gather", "all-reduce", "all-to-all", "collective-broadcast", "collective-permute", "partition-id",
        "ragged-all-to-all", "reduce-scatter",
    }
)  # fmt: skip
_SHARDING_KEYS = frozenset({"sharding", "mhlo.sharding", "sdy.sharding", "manual_axes"})


@dataclass(frozen=True)
class Devices:
    replicas: int
    partitions: int
    partitioned: bool
    """Whether there are several, and the module's shapes are those on each one."""
    shardy: bool
    """False where a manual region is marked as GSPMD marks it. That is also Shardy's output, and it crashes on it."""

    @property
    def count(self) -> int:
        return self.replicas * self.partitions


def devices_of(program: Program) -> Devices:
    replicas, partitions = (int(program.attrs.get(key, "1").partition(":")[0]) for key in _COUNT_KEYS[program.syntax])
    if partitions == 1:
        return Devices(replicas, 1, partitioned=replicas > 1, shardy=True)
    shardy = not any(call_target(instr) == "SPMDFullToShardShape" for instr in program.instrs.values())
    return Devices(replicas, partitions, replicas > 1 or _is_partitioned(program), shardy)


def _is_partitioned(program: Program) -> bool:
    if program.entry.endswith("_spmd"):  # The partitioner's mark. Its output may still carry shardings.
        return True
    instrs = program.instrs.values()
    communicates = any(opcode(instr.op).removesuffix("-start") in _ACROSS_DEVICES for instr in instrs)
    annotated = any(instr.attrs.keys() & _SHARDING_KEYS or call_target(instr).startswith("xla.sdy") for instr in instrs)
    return communicates and not annotated
