import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.ir.call import Tiling
from hlo_viz.xla import execute
from hlo_viz.xla.prepare.logical import logical


def test_sharded_programs_on_eight_host_devices():
    cases = Path(__file__).with_name("sharded_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_too_few_devices_is_an_error_with_the_fix():
    program = hlo.read("HloModule m, num_partitions=4096\nENTRY e {\n ROOT x = f32[] parameter(0)\n}")
    with pytest.raises(HloVizError, match=r'for 4096 devices.*"jax_num_cpu_devices", 4096'):
        execute.run(program, [1.0])


@given(st.lists(st.integers(1, 3), max_size=3), st.integers(1, 2), st.randoms())
def test_each_device_gets_its_tile_and_joining_undoes_splitting(grid, copies, random):
    tiles = list(np.ndindex(*grid)) * copies
    random.shuffle(tiles)
    array = np.arange(np.prod(grid, dtype=int) * 2 ** len(grid)).reshape([2 * count for count in grid])
    tiling = Tiling(tuple(tiles))
    shards = tiling.split(array)
    assert [shard.flat[0] for shard in shards] == [array[tuple(2 * index for index in tile)] for tile in tiles]
    np.testing.assert_array_equal(tiling.join(shards), array)


@pytest.mark.parametrize(
    ("written", "listed"),
    [
        ("mesh['a'=2,'b'=3] {'a'}", "{{0,3},{1,4},{2,5}}"),
        ("mesh['a'=2,'b'=1,'c'=2] {'c','b','a'}", "{{0,2,1,3}}"),
        ("mesh['x'=8] {'x':(2)2}", "{{0,2},{1,3},{4,6},{5,7}}"),
        ("mesh['a'=2,'b'=3], device_ids=([3,2]T(1,0)) {'b'}", "{{0,2,4},{1,3,5}}"),
        ("mesh['a'=2,'b'=2], device_ids=(3,1,2,0) {'b'}", "{{3,1},{2,0}}"),
        ("[2,2]<=[4]", "[2,2]<=[4]"),
    ],
)
def test_replica_groups_over_a_mesh_are_spelt_out(written, listed):
    text = f"ENTRY e {{\n x = f32[1] parameter(0)\n ROOT y = f32[2] all-gather(x), replica_groups={written}\n}}"
    assert logical(hlo.read(text)).instr("y").attrs == {"replica_groups": listed}
