"""Remakes the gallery, the screenshots and the lessons' stored outputs: `python -m assets.make`."""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

import hlo_viz as hv
from assets import lessons, tour
from tests.widget import jupyterlab

HERE = Path(__file__).parent
SCREENSHOTS = {
    "viewer": """
import hlo_viz as hv
train_step, shapes = hv.examples.transformer.make(layers=6)
step = hv.trace(train_step, *shapes)["fusion"]
step.widget(selection=next(node.name for node in step.diff.moved if node.op == "rsqrt"))
""",
    "rewrites": """
trace = hv.load(hv.examples.text("leaky_relu"), entry="static").apply("legalize-tf").compile()
trace.widget(theme="dark")
""",
}


def bucket(x: jax.Array) -> jax.Array:
    return jnp.floor(x / 41.0)


def gallery() -> None:
    fusion = hv.trace(jax.nn.leaky_relu, jnp.ones((4, 8)))["fusion"]
    select = next(node for node in fusion.diff.moved if node.op == "select")
    fusion.to_svg(HERE / "pair.svg", notes={select: "Only this result goes to memory"})
    floor = hv.trace(bucket, jnp.array([41.0, 82.0, 100.0]))
    floor["algsimp"].to_svg(HERE / "overlay.svg", layout="overlay", theme="dark")
    floor.verify().to_svg(HERE / "report.svg")
    hv.load(hv.examples.text("folding")).apply("constant-folding")[0].to_svg(HERE / "strip.svg", layout="strip")
    hv.infer(hv.load(hv.examples.text("masks")).initial).to_svg(HERE / "masks.svg", why="pooled")
    train_step, shapes = hv.examples.transformer.make(layers=6)
    hv.trace(train_step, *shapes).initial.to_svg(HERE / "overview.svg", theme="print")


def screenshots(scratch: Path) -> None:
    with jupyterlab.server(scratch) as (address, token), jupyterlab.browser() as browser:
        jupyterlab.write_notebook(scratch / "course" / "shots.ipynb", *SCREENSHOTS.values())
        page = browser.new_page(viewport={"width": 1400, "height": 3400}, device_scale_factor=1.5)
        page.set_default_timeout(jupyterlab.PATIENCE)
        page.goto(f"{address}/lab/tree/shots.ipynb?token={token}")
        jupyterlab.wait_for_kernel(page)
        jupyterlab.command(page, "notebook:run-all-cells")
        for i, name in enumerate(SCREENSHOTS):
            viewer = page.locator(".hv-root").nth(i)
            viewer.locator('.hv-plot rect:not([height="0.02"]):last-child').wait_for()
            page.wait_for_timeout(1000)
            viewer.screenshot(path=HERE / f"{name}.png")


if __name__ == "__main__":
    gallery()
    tour.main()
    with tempfile.TemporaryDirectory() as folder:
        screenshots(Path(folder))
        for lesson in lessons.LESSONS:
            lessons.refresh(lesson, Path(folder))
