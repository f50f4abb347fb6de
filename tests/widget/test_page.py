import re
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import pytest
from playwright.sync_api import expect

import hlo_viz as hv


def model(x):
    unshown = "a line that made no op"
    return jnp.floor(x / 41.0) + jnp.sum(x) * len(unshown)


@pytest.fixture(scope="module")
def trace():
    argument = jnp.array([31337.5, 1.0])
    return hv.trace(model, argument)


@pytest.fixture
def opened(browser, tmp_path):
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or trouble.append(request.url))

    def open_(trace, **options):
        trace.to_html(tmp_path / "page.html", **options)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_
    page.close()
    assert trouble == []


def test_the_page_steps_inspects_searches_and_exports_without_python(trace, opened):
    page = opened(trace)
    page.locator(".hv-pass", has_text="algsimp").first.click()
    page.locator('[data-node][aria-label$=" divide"]').click()
    expect(page.locator(".hv-source-line")).to_contain_text("jnp.floor(x / 41.0)")
    page.keyboard.press("t")
    expect(page.locator('[data-sign="added"]', has_text="0.0243")).to_have_count(1)
    page.keyboard.press("g")
    page.get_by_label("Search nodes (/)").fill("floor")
    page.keyboard.press("Enter")
    expect(page.locator(".hv-node-head")).to_contain_text("floor")
    with page.expect_download() as download:
        page.keyboard.press("e")
    assert "algsimp" in download.value.path().read_text(encoding="utf-8")


def test_beside_a_listing_the_page_exports_the_one_panel_that_is_on_screen(trace, opened):
    page = opened(trace)
    page.locator(".hv-pass", has_text="algsimp").first.click()
    page.keyboard.press("s")
    expect(page.locator(".hv-panel-title:visible")).to_have_text(["after"])
    with page.expect_download() as download:
        page.keyboard.press("e")
    root = ElementTree.parse(download.value.path()).getroot()
    assert [each.get("data-panel") for each in root.iterfind(".//*[@data-panel]")] == ["1"]
    assert "var(--" not in ElementTree.tostring(root, encoding="unicode")


def test_a_source_line_leads_to_its_picture(trace, opened):
    page = opened(trace)
    page.keyboard.press("s")
    page.locator(".hv-listing").get_by_text("jnp.floor(x / 41.0)").first.click()
    expect(page.locator('[data-node][aria-label$=" floor"]').first).to_be_visible()


def test_the_page_steps_through_a_patterns_rewrites(opened):
    page = opened(hv.load(hv.examples.text("gpu_model")).apply("tfl-device-transform"))
    expect(page.locator(".hv-code")).to_contain_text("@pattern")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".hv-position").first).to_contain_text(re.compile("rewrite 2 of|part 2"))


def test_the_page_goes_into_groups(opened):
    lines = [f'  v{i + 1} = f32[] negate(v{i}), metadata={{op_name="f/layer{i // 30}/neg"}}' for i in range(120)]
    page = opened(hv.load("\n".join(["ENTRY e {", "  v0 = f32[] parameter(0)", *lines, "}"])))
    page.locator('[data-group="layer2"]').click()
    expect(page.locator("[data-node]")).to_have_count(30)


def layers(x):
    for i in range(8):
        with jax.named_scope(f"layer{i}"):
            x = jnp.tanh(x @ x / (3.0 + i)) * 1.0
    return x


def test_the_page_keeps_the_change_goes_back_and_has_no_dead_control(opened):
    page = opened(hv.trace(layers, jnp.ones((4, 4))))
    page.locator(".hv-telling button").click()
    expect(page.locator(".hv-sentence")).to_contain_text("fusion")
    page.locator(".hv-pass", has_text="algsimp").first.click()
    for key in "i", "ArrowRight", "o", "t", "s", "g", "o":
        page.keyboard.press(key)
    expect(page.locator(".hv-position")).to_contain_text("instance 2 of 8")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Backspace")
    expect(page.locator(".hv-position")).to_contain_text("instance 2 of 8")
    # A walk over the controls, in which each one that is not the current one must change what is shown.
    dead = page.evaluate(
        """async () => {
          const dead = [], root = document.querySelector(".hv-root");
          const live = "button:enabled:not([data-local], [aria-current], [aria-pressed=true], [aria-label^=Play])";
          for (let i = 0, seed = 1; i < 400; i++) {
            const controls = [...root.querySelectorAll(`:is(${live}, [data-group], [data-node]:not(.hv-selected))`)];
            const shown = controls.filter((each) => each.checkVisibility() && !each.closest(".hv-passes"));
            const choices = i % 20 ? shown : root.querySelectorAll(".hv-pass:not([aria-current])");
            const control = choices[(seed = (seed * 48271) % 2147483647) % choices.length];
            const was = root.innerHTML, label = control.getAttribute("aria-label");
            control.dispatchEvent(new MouseEvent("click", { bubbles: true }));
            await Promise.resolve();
            if (root.innerHTML === was || root.querySelector(".hv-status").textContent) dead.push(label);
          }
          return dead;
        }"""
    )
    assert dead == []


def test_text_cannot_break_out_of_the_page(opened):
    attack = "</script><!--<script>alert(1)</script>"
    page = opened(hv.load(f'ENTRY e {{ ROOT c = f32[] custom-call(), custom_call_target="{attack}" }}'))
    page.locator("[data-node]").click()
    expect(page.locator(".hv-inspector")).to_contain_text(attack)


def test_a_page_has_no_argument_values_and_no_other_source(trace):
    text = trace.to_html()
    assert "jnp.floor(x / 41.0)" in text
    assert "31337" not in text
    assert "a line that made no op" not in text


def test_past_its_budget_a_page_says_what_it_left_out(trace):
    assert "left out" not in trace.to_html().partition("application/json")[2].partition("</script>")[0]
    text = trace.to_html(max_bytes=100_000)
    assert len(text.encode()) <= 100_000
    assert "To stay within 0.1 MB, this page left out" in text
