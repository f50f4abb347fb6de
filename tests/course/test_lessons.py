import re

import nbformat
import pytest

from assets.lessons import LESSONS, execute
from hlo_viz.course import check
from hlo_viz.course.lab import copy_lessons

EXPLAINED = """
from hlo_viz.widget.explanations import of_pass
traces = [each for each in list(globals().values()) if isinstance(each, hv.Trace)]
names = {step.name for t in traces for step in t.steps} - globals().keys()  # A pattern explains itself.
assert not (unexplained := [name for name in names if not of_pass(name)]), unexplained
"""


def tagged(notebook, tag):
    (index,) = (i for i, cell in enumerate(notebook.cells) if tag in cell.metadata.get("tags", ()))
    return index


def test_there_are_nine_lessons():
    assert len(LESSONS) == 9


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_unsolved_and_its_solution_is_right(path, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    if "cuda-compile" in notebook.cells[0].source:
        request.getfixturevalue("cuda_plugin")
    checking = notebook.cells[tagged(notebook, "exercise") + 1]
    solution = re.search("```python\n(.*?)```", notebook.cells[tagged(notebook, "solution")].source, re.DOTALL)[1]
    notebook.cells += map(nbformat.v4.new_code_cell, (solution, checking.source, EXPLAINED))
    execute(notebook, tmp_path)
    assert checking.outputs[0].text.startswith("Not answered yet")
    assert "".join(output.get("text", "") for output in notebook.cells[-2].outputs) == "Correct.\n"
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_stored_lesson_has_its_pictures_and_no_widget_state(path):
    text = path.read_text(encoding="utf-8")
    assert "image/svg+xml" in text
    assert "vnd.jupyter.widget" not in text
    assert len(text) < 150_000


def test_a_wrong_answer_gets_the_hint_and_never_raises(capsys):
    check(1, lambda answer: answer == 2, "Count again.")
    check("x", lambda answer: answer + 1, "A number.")
    assert re.fullmatch("Not yet. Count again.\nNot yet: .*\nA number.\n", capsys.readouterr().out)


def test_copying_the_lessons_never_overwrites_edits(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    first, second, *_ = copy_lessons(tmp_path / "course")
    first.write_text("my edits")
    second.unlink()
    assert [path.name for path in copy_lessons(tmp_path / "course")] == [path.name for path in LESSONS]
    assert (first.read_text(), second.exists()) == ("my edits", True)
