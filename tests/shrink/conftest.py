import os
import subprocess
import sys

import pytest


@pytest.fixture
def run_script(tmp_path):
    """Runs a script where hlo_viz cannot be imported, as on a maintainer's machine."""

    def run(text, flags=""):
        (tmp_path / "hlo_viz.py").write_text("raise ImportError")
        (tmp_path / "bug.py").write_text(text, encoding="utf-8")
        environment = {**os.environ, "XLA_FLAGS": flags}
        command = [sys.executable, "bug.py"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run
