"""What XLA's log of its pipelines says: which passes there are, and which one was running when the log ends."""

from __future__ import annotations

import re

LEVELS = {"hlo_pass_pipeline": 1}

_PIPELINE = re.compile(r"\] Running HLO pass pipeline on module .*: (.+)")
# Newer versions announce a pass that is turned off, and then say that they skip it.
_PASS = re.compile(r"\] +HLO pass (.+)$(?!\n.*\] +Skipping HLO pass)", re.M)


def passes(log: str) -> frozenset[str]:
    """Those that are not themselves pipelines."""
    return frozenset(_PASS.findall(log)) - pipelines(log)


def pipelines(log: str) -> frozenset[str]:
    return frozenset(_PIPELINE.findall(log))
