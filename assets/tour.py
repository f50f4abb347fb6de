"""Remakes the pictures of docs/tour.md by running the examples on that page: `python -m assets.tour`."""

import re
import runpy
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "tour.md"


def main() -> None:
    """Copies each `NAME.svg` that the examples write to `assets/tour-NAME.svg`, which is where the page links."""
    examples = re.findall("^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        script = Path("model.py").resolve()
        script.write_text("\n".join(examples), encoding="utf-8")
        runpy.run_path(str(script))
        for picture in Path().glob("*.svg"):
            shutil.copyfile(picture, HERE / f"tour-{picture.name}")


if __name__ == "__main__":
    main()
