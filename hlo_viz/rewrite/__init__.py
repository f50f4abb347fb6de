"""Patterns, the builder that they write with, and the driver that records each rewrite and each refusal."""

from hlo_viz.rewrite.builder import Builder
from hlo_viz.rewrite.driver import run_patterns
from hlo_viz.rewrite.passes import Pass, apply, mlir_pass, pattern_pass
from hlo_viz.rewrite.patterns import Decline, Pattern, built_in, pattern

__all__ = [
    "Builder", "Decline", "Pass", "Pattern", "apply", "built_in", "mlir_pass", "pattern", "pattern_pass",
    "run_patterns",
]  # fmt: skip
