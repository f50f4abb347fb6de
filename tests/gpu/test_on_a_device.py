"""Runs the README, the lessons and the scoreboard with a real GPU as the default backend: `pytest -m gpu -n0`."""

import runpy
from pathlib import Path

import jax
import nbformat
import pytest

from assets.lessons import LESSONS, execute
from benchmarks.scoreboard.faults import faults
from benchmarks.scoreboard.programs import PROGRAMS
from benchmarks.scoreboard.scoring import score, start
from tests.test_docs import PAGES, blocks

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]


@pytest.fixture(scope="module")
def device():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text("\n".join(blocks(PAGES["README.md"], "python")), encoding="utf-8")
    assert runpy.run_path("model.py")["report"].trace.steps
    assert Path("algsimp.svg").exists()


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    notebook = nbformat.read(path, as_version=4)
    execute(notebook, tmp_path)
    assert any("Not answered yet" in out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", ()))


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_scoreboard_has_no_false_alarm_and_misses_no_fault(name):
    function, arguments = PROGRAMS[name](0)
    trace = start(function, arguments)
    assert trace.compile().verify(*arguments).ok
    results = [score(trace, fault, arguments, compiled=True)[0] for fault in faults(trace.initial, 1, 0)]
    assert "missed" not in results
