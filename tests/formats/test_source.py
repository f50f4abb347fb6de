import linecache
from dataclasses import replace

import pytest

from hlo_viz.formats.load import load
from hlo_viz.formats.source import file_lines, lines_to_share, source_line
from hlo_viz.ir.program import Source

RECORD = load("x = f32[] constant(1)")


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "train.py"
    path.write_text("TOKEN = 1\n  y = x + 1\n")
    return str(path)


def test_lines_come_from_this_machine(script):
    assert [source_line(RECORD, Source(script, line)) for line in (0, 2, 3)] == [None, "  y = x + 1", None]
    assert file_lines(RECORD, script) == {1: "TOKEN = 1", 2: "  y = x + 1"}


def test_a_saved_trace_shows_only_what_it_holds(script):
    saved = replace(RECORD, source_lines={script: {2: "as it was"}})
    assert [source_line(saved, Source(script, line)) for line in (1, 2)] == [None, "as it was"]
    assert file_lines(saved, script) == {2: "as it was"}


def test_a_notebook_cell_is_source(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell-3>", (6, None, ["y = 2\n"], "<cell-3>"))
    assert source_line(RECORD, Source("<cell-3>", 1)) == "y = 2"


def test_a_file_that_is_not_python_is_never_read(tmp_path):
    private, disguise = tmp_path / "private", tmp_path / "disguise.py"
    private.write_text("private\n")
    disguise.symlink_to(private)
    linecache.getlines(str(private))
    sources = [Source(file, 1) for file in (str(private), str(disguise), str(tmp_path), "nul\0.py")]
    assert lines_to_share(RECORD, sources, full_source=True) == {}


def test_only_the_lines_pointed_at_are_shared_unless_asked(script):
    assert lines_to_share(RECORD, [Source(script, 2)]) == {script: {2: "  y = x + 1"}}
    assert lines_to_share(RECORD, [Source(script, 2)], full_source=True) == {script: file_lines(RECORD, script)}
