"""Runs the examples of the README and the manual, checks the output that they show, and follows every link.

A page's `python` blocks run in order, as one file named model.py. Comment lines directly below a `print(...)` are its
output, in which `…` stands for any text and line breaks may differ. A `console` block runs after them, and the lines
below each `$ command` are that command's output. `py` and `sh` blocks are not run, so they cannot show output.
"""

import ast
import io
import os
import re
import runpy
import subprocess
import sys
import tokenize
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in (*MANUAL, ROOT / "CHANGELOG.md", ROOT / "assets" / "README.md")
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)


def blocks(text, language):
    return [code for each, code in FENCE.findall(text) if each == language]


def comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    return {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}


def prints(code):
    """For each call of `print`: the numbers of its own lines, and of the comment lines directly below it."""
    whole_lines = {number for number, token in comments(code).items() if token.line.lstrip().startswith("#")}
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print":
            start = end = node.end_lineno + 1
            while end in whole_lines:
                end += 1
            yield range(node.lineno, start), range(start, end)


def matches(shown, printed):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


def wrong_output(text):
    """Runs a page's examples in the working folder. Returns a pair of shown and printed text for each mismatch."""
    code, printed = "\n".join(blocks(text, "python")), defaultdict(io.StringIO)

    def record(*values, **options):
        print(*values, **options, file=printed[sys._getframe(1).f_lineno])

    script = Path("model.py").resolve()
    script.write_text(code, encoding="utf-8")
    runpy.run_path(str(script), {"print": record})
    tokens = comments(code)
    pairs = [
        ("\n".join(tokens[line].string[1:] for line in below), "".join(printed[line].getvalue() for line in own))
        for own, below in prints(code)
        if below
    ]
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(text, "console")), re.MULTILINE):
        ran = subprocess.run(command, shell=True, env=environment, stdout=subprocess.PIPE, text=True)
        pairs.append((shown, ran.stdout))
    return [(shown, actual) for shown, actual in pairs if not matches(shown, actual)]


def unchecked_output(text):
    """Finds whatever looks like an example's output but is written in a way that `wrong_output` does not read."""
    found = re.findall(r"^>>> .*", text, re.MULTILINE)
    for language, code in FENCE.findall(text):
        if language not in ("python", "py"):
            continue
        calls = list(prints(code))
        checked = {line for _, below in calls for line in below if language == "python"}
        at_print = {line for own, below in calls for line in (*own, *below)}
        for line, token in comments(code).items():
            is_sentence = re.fullmatch(r"# [A-Z].*\.", token.string)
            if line not in checked and (line in at_print or not is_sentence):
                found.append(token.string)
    # A quotation or a block of plain text that follows an example in the same section would be read as its output.
    outline = FENCE.sub(lambda fence: f"```{fence[1] or 'text'}\n", text)
    for section in re.split("^#", outline, flags=re.MULTILINE):
        found += re.findall("^(?:> .*|```text)", section.partition("```py")[2], re.MULTILINE)
    return found


def anchors(text):
    """The anchor of each heading, spelled as GitHub spells it."""
    headings = re.findall("^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub("`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text(encoding="utf-8"))):
            broken.append(link)
    return broken


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if blocks(text, "python")])
def test_a_pages_examples_print_what_it_shows(name, tmp_path, monkeypatch, request):
    if name == "docs/gpu.md":
        request.getfixturevalue("cuda_plugin")
    monkeypatch.chdir(tmp_path)
    wrong = wrong_output(PAGES[name])
    assert not wrong, "\n".join(f"The page shows:\n{shown}\nThe example prints:\n{actual}" for shown, actual in wrong)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_shows_no_output_that_goes_unchecked(name):
    assert unchecked_output(PAGES[name]) == [], "Put output in comment lines below a print, and comment in sentences."


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_and_their_anchors_resolve(name):
    assert broken_links(ROOT / name) == []


def test_the_tour_shows_each_picture_that_its_code_draws():
    tour = PAGES["docs/tour.md"]
    drawn = re.findall(r'to_svg\("(.*?)"', tour)
    assert re.findall(r"\]\(\.\./assets/tour-(.*?)\)", tour) == drawn
    assert sorted(path.name for path in ROOT.glob("assets/tour-*")) == sorted(f"tour-{name}" for name in drawn)


def test_wrong_output_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    right = "for i in 1, 2:\n    print(i, 'of', 2)\n# 1 of 2\n# 2 …\n"
    page = f"```python\n{right}print(1 + 1)\n# 3\n```\n```console\n$ echo a\na\n$ echo b\nc\n```\n"
    assert wrong_output(page) == [(" 3", "2\n"), ("c\n", "b\n")]


@pytest.mark.parametrize(
    "page",
    [
        "```python\nprint(2)  # Two.\n```\n",
        "```python\n1 + 1  # 2\n```\n",
        "```python\nprint(2)\n\n# 2\n```\n",
        "```py\nprint(2)\n# Two.\n```\n",
        "```python\nprint(2)\n```\n\n> 2\n",
        "```python\nprint(2)\n```\nIt prints:\n```\n2\n```\n",
        "```pycon\n>>> 2\n2\n```\n",
    ],
)
def test_unchecked_output_is_noticed(page):
    assert unchecked_output(page)


def test_a_broken_link_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# What `same` is\n[a](#what-same-is) [b](page.md#other) [c](gone.md) [d](#other)\n")
    assert broken_links(page) == ["page.md#other", "gone.md", "#other"]
