"""Names the kind of a rewrite."""

from __future__ import annotations

from hlo_viz.ir.records import RewriteRecord


def title(rewrite: RewriteRecord) -> str:
    return rewrite.name
