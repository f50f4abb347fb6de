"""The main job, from an installed wheel: the first lesson in a kernel, then a trace verified, exported and saved."""

import os
from pathlib import Path

import jax.numpy as jnp
import nbformat
from nbclient import NotebookClient

import hlo_viz as hv
from hlo_viz.course.lab import copy_lessons

assert "site-packages" in hv.__file__, hv.__file__
os.environ["JUPYTER_DATA_DIR"] = "jupyter"
lesson = nbformat.read(copy_lessons(Path("lessons"))[0], as_version=4)
NotebookClient(lesson, store_widget_state=False).execute()
assert "application/vnd.jupyter.widget-view+json" in nbformat.writes(lesson)

trace = hv.trace(lambda x: jnp.floor(x / 41.0), jnp.float32(41))
assert trace.verify().culprit.name == "algsimp"
assert "multiply" in trace["algsimp"].to_svg()
assert "algebraic identities" in trace.to_html()
trace.save("trace.hlotrace")
