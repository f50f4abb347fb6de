"""The widget as users meet it: in a real JupyterLab, started by `hlo-viz lab`."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import nbformat
import pytest
from playwright.sync_api import expect

from tests.widget import jupyterlab
from tests.widget.jupyterlab import command, python

SETUP = """
import jax, jax.numpy as jnp, hlo_viz as hv

def f(x):
    y = jnp.floor(x / 41.0)
    return y + jnp.sum(x)

t = hv.trace(f, jnp.array([41.0, 82.0]))
w, seen = t.widget(), []
w.observe(lambda change: seen.append(change.new), "step")
w
"""
SECOND = """
other = hv.load(hv.examples.text("folding")).apply("constant-folding").widget()
other
"""
HOSTILE = """
text = 'ENTRY e { ROOT c = f32[] custom-call(), custom_call_target="<img src=x onerror=window.hacked=1>" }'
hv.load(text).widget(selection="c", notes={"c": "<script>window.hacked=1</script>"})
"""


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    expect.set_options(timeout=45_000)
    with jupyterlab.server(folder) as (address, token):
        page = browser.new_page(viewport={"width": 1340, "height": 2600})
        page.set_default_timeout(jupyterlab.PATIENCE)
        page.errors, page.hosts, page.notebook = [], set(), folder / "course" / "test.ipynb"
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("request", lambda request: page.hosts.add(urlsplit(request.url).hostname))
        page.goto(f"{address}/?token={token}")
        jupyterlab.wait_for_kernel(page)
        page.first_notebook = page.evaluate("jupyterapp.shell.currentWidget.context.path")
        expect(page.locator(".jp-RenderedSVG img").first).to_be_visible()  # Stored, and shown before any cell runs.
        jupyterlab.write_notebook(page.notebook, SETUP, SECOND, HOSTILE)
        command(page, "docmanager:open", {"path": "test.ipynb"})
        page.locator(".jp-Notebook:visible .cm-content").first.click()
        page.wait_for_function("jupyterapp.shell.currentWidget?.context?.path === 'test.ipynb'")
        jupyterlab.wait_for_kernel(page)
        command(page, "notebook:run-all-cells")
        expect(page.locator(".hv-root")).to_have_count(3)
        yield page
        page.close()


@pytest.fixture
def viewer(lab):
    python(lab, "w.selection, w.tab, w.overlay, w.step, w.rewrite = None, 'graph', 'diff', t['algsimp'].index, None")
    viewer = lab.locator(".hv-root").first
    expect(viewer.locator(".hv-panel-title").first).to_have_text("before algsimp")
    return viewer


def card(viewer, side, op):
    return viewer.locator(f'svg[data-side="{side}"] [data-node][aria-label$=" {op}"]').first


def test_lab_opens_on_the_first_lesson(lab):
    assert lab.first_notebook == "01_what_did_xla_do.ipynb"


def test_arrow_keys_step_and_python_observes_it(lab, viewer):
    step = int(viewer.get_attribute("data-step"))
    viewer.focus()
    lab.keyboard.press("b")
    lab.keyboard.press("ArrowUp")
    expect(viewer).to_have_attribute("data-step", str(step - 1))
    assert python(lab, "print(w.step, seen[-1], other.step)") == f"{step - 1} {step - 1} 0"
    assert lab.evaluate("jupyterapp.shell.currentWidget.content.widgets.length") == 3, "b must not insert a cell"


def test_a_click_reaches_python_and_shows_the_source_line(lab, viewer):
    card(viewer, 0, "divide").click()
    expect(viewer.locator(".hv-source-line")).to_contain_text("y = jnp.floor(x / 41.0)")
    assert python(lab, "print(t['algsimp'].before.node(w.selection).op)") == "divide"


def test_jupyterlabs_own_styles_do_not_squeeze_the_inspector(viewer):
    card(viewer, 1, "multiply").click()
    expect(viewer.locator(".hv-inspector dt").first).to_have_text("operands")
    assert viewer.locator(".hv-inspector dt").first.bounding_box()["height"] < 25


def test_search_finds_and_selects_a_node(lab, viewer):
    viewer.get_by_label("Search nodes (/)").fill("floor")
    expect(viewer.locator(".hv-results button").first).to_contain_text("floor")
    lab.keyboard.press("Enter")
    expect(viewer.locator(".hv-node-head")).to_contain_text("floor")


def test_both_panels_share_one_pan_and_zoom(lab, viewer):
    graphs = viewer.locator("[data-panel]")
    start = graphs.first.get_attribute("transform")
    viewer.focus()
    lab.keyboard.press("+")
    lab.keyboard.press("Shift+ArrowLeft")
    assert start != graphs.first.get_attribute("transform") == graphs.last.get_attribute("transform")
    lab.keyboard.press("0")


def test_a_reducer_opens_in_place(lab, viewer):
    python(lab, "w.selection = next(n.name for n in t['algsimp'].after.nodes if n.op == 'reduce')")
    viewer.locator("[data-open]").last.click()
    expect(viewer.locator("[data-box]").last).to_contain_text("body of reduce")


def test_export_saves_a_stand_alone_svg(lab, viewer):
    with lab.expect_download() as download:
        viewer.get_by_role("button", name="Export").click()
    text = download.value.path().read_text(encoding="utf-8")
    assert "var(--" not in text
    assert text == python(lab, "print(w.to_svg())")
    assert {"algsimp", "added", "removed"} <= {each.text for each in ElementTree.fromstring(text).iter()}


def test_the_text_view_shows_a_diff(viewer):
    viewer.get_by_role("button", name="Text diff").click()
    expect(viewer.locator('[data-sign="removed"]', has_text="divide(")).to_have_count(1)
    expect(viewer.locator('[data-sign="added"]', has_text="multiply(")).to_have_count(1)


def test_a_source_line_lights_what_became_of_it(viewer):
    viewer.get_by_role("button", name="Source lines").click()
    viewer.locator(".hv-line", has_text="jnp.floor").click()
    expect(viewer.locator(".hv-position").first).to_contain_text("line 4 became")
    expect(card(viewer, 1, "multiply").locator('[fill="var(--hv-highlight)"]')).to_have_count(1)


def test_an_overlays_key_and_cells_reach_python(lab, viewer):
    viewer.focus()
    lab.keyboard.press("m")
    viewer.get_by_role("button", name="Upper bounds").click()
    expect(viewer.locator(".hv-panel-title")).to_contain_text("upper bound")
    viewer.locator('[data-cell="[1]"]').last.click()
    expect(viewer.locator(".hv-why")).to_be_visible()
    assert python(lab, "print(w.overlay, w.bound, w._view.element)") == "masks upper (1,)"


def test_verify_marks_the_pass_and_opens_its_values(viewer):
    viewer.get_by_role("button", name="Find the pass").click()
    expect(viewer.locator(".hv-outcome")).to_contain_text("algsimp replaced divide(x, 41)")
    expect(viewer.locator('.hv-pass:has([data-verdict="rounding"])').first).to_contain_text("algsimp")
    expect(card(viewer, 1, "floor")).to_contain_text("2 of 2 differ")


def test_pointing_at_a_folded_cell_lights_its_origin(lab):
    viewer = lab.locator(".hv-root").nth(1)
    viewer.get_by_role("button", name="Next change").click()
    expect(viewer.locator(".hv-summary")).to_contain_text("transpose")
    viewer.locator('[data-grid="result0"] [data-at="2,0"]').hover()
    expect(viewer.locator(".hv-lit")).to_have_attribute("data-at", "0,2")


def test_users_text_stays_text(lab):
    viewer = lab.locator(".hv-root").last
    expect(viewer.locator(".hv-inspector")).to_contain_text("<img src=x onerror=window.hacked=1>")
    assert viewer.locator("img, script").count() == 0
    assert lab.evaluate("window.hacked") is None


def test_every_control_has_a_label(viewer):
    card(viewer, 1, "multiply").click()
    expect(viewer.locator(".hv-node-head")).to_be_visible()
    assert viewer.locator(":is(button, input, select, [role=button]):not([aria-label])").count() == 0


def test_it_follows_the_dark_theme(lab, viewer):
    command(lab, "apputils:change-theme", {"theme": "JupyterLab Dark"})
    expect(viewer).to_have_attribute("data-theme", "dark")


def test_a_saved_notebook_keeps_a_picture_that_the_live_widget_hides(lab):
    expect(lab.locator(".jp-Notebook:visible .jp-RenderedSVG").first).to_be_hidden()
    command(lab, "docmanager:save")
    outputs = nbformat.read(lab.notebook, as_version=4).cells[0].outputs
    assert any("image/svg+xml" in output.get("data", {}) for output in outputs)


def test_the_readmes_example_ends_in_a_script_that_fails(lab):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    example = re.search("^```python\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[1]
    printed = python(lab, f"kept = t\n{example}\nt = kept")
    assert "output[0] went from 1 to 0. The mathematics is the same" in printed
    ran = subprocess.run([sys.executable, "bug.py"], cwd=lab.notebook.parent, capture_output=True, text=True)
    assert ran.returncode == 1
    assert "expected 1.0, got 0.0" in ran.stdout


def test_there_were_no_errors_and_no_requests_off_the_machine(lab):
    assert lab.errors == []
    assert lab.hosts <= {"127.0.0.1", None}
