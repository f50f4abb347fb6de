"""Names the cell of a notebook that a made-up file name stands for."""

from __future__ import annotations

import re
import sys

_KERNEL_FILE = re.compile(r"ipykernel_\d+.\d*?(\d{1,4})\.py$")
_CONSOLE_FILE = re.compile(r"<ipython-input-(\d+)")


def cell_name(file: str) -> str:
    """`<cell 7>` for the cell that ran as number 7, or the empty string if the file is no cell.

    A kernel names a cell by a hash of its text, and only that kernel knows its number. Elsewhere the end of the hash
    tells the cells apart, as in `<cell #4021>`.
    """
    if console := _CONSOLE_FILE.match(file):
        return f"<cell {console[1]}>"
    if not (hashed := _KERNEL_FILE.search(file)):
        return ""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    describe = getattr(getattr(shell, "compile", None), "format_code_name", lambda file: None)
    number = re.search(r"In *\[(\d+)\]", str(describe(file)))
    return f"<cell {number[1]}>" if number else f"<cell #{hashed[1]}>"
