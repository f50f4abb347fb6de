import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import jax
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.xla import runtime
from hlo_viz.xla.capture.compilation import build
from hlo_viz.xla.capture.dump_folder import DumpFolder, Unwritten
from hlo_viz.xla.job import Job

X = np.ones((4, 4), np.float32)


def model(x):
    return jax.nn.softmax(jax.nn.gelu(x @ x.T) / 41.0).sum(0)


@contextmanager
def files_at_most(size):
    """Stands in for a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_dumps_that_could_not_be_written_are_an_error_until_there_is_room():
    whole = hv.trace(model, X)
    ratio = hv.trace(lambda x: jax.numpy.floor(x / 41.0), 41.0).initial
    with files_at_most(3000):
        for compile_ in (lambda: hv.trace(model, X), whole.compile):
            with pytest.raises(Unwritten, match=r"cut short.*TMPDIR"):
                compile_()
        assert ratio.run(41.0) == [1]
    assert [step.name for step in hv.trace(model, X).steps] == [step.name for step in whole.steps]


@pytest.mark.parametrize("fault", ["first", "middle", "last", "empty", "between computations"])
def test_any_missing_part_is_noticed(fault):
    folder = DumpFolder()
    build(Job(runtime.SMALLEST_MODULE, "hlo"), folder)
    (last,) = folder.path.glob("*after_optimizations.txt")
    if fault in ("empty", "between computations"):
        last.write_text("" if fault == "empty" else last.read_text().partition("\nENTRY")[0])
    else:
        {"first": folder.first, "middle": next(folder.path.glob("*.0002.*")), "last": last}[fault].unlink()
    with pytest.raises(Unwritten):
        folder.check(finished=True)


def test_a_temporary_folder_that_cannot_be_made_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(Unwritten, match="absent"):
        hv.trace(model, X)


FORKING = """
import gc, os, sys, numpy as np, hlo_viz as hv
from hlo_viz import worker
dropped, kept = (hv.trace(lambda x: x / 7.0, np.ones(2, np.float32)) for _ in range(2))
ours = worker.call(os.getpid)
if not (child := os.fork()):
    del dropped
    gc.collect()
    print(worker.call(os.getpid) != ours, flush=True)
    sys.exit()
os.waitpid(child, 0)
print("algsimp" in str(dropped), "algsimp" in str(kept), worker.call(os.getpid) == ours)
"""


def test_a_forked_child_leaves_the_parents_traces_and_worker_alone():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=120)
    assert done.stdout == "True\nTrue True True\n", done.stderr
