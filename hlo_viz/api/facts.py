"""What is known of a module before it runs."""

from typing import Any


def infer(module: Any) -> Any:
    from hlo_viz.analysis import inference

    return inference.infer(module.program)
