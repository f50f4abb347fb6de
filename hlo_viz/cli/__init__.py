"""The `hlo-viz` command."""

from hlo_viz.cli.commands import main

__all__ = ["main"]
