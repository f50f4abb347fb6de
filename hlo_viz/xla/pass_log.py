"""What XLA's log of its pipelines says: which passes there are, and which one was running when the log ends."""

from __future__ import annotations

import re

from hlo_viz.ir.records import CODEGEN, EXPORT

LEVELS = {"hlo_pass_pipeline": 1, "cpu_compiler": 1, "gpu_compiler": 1}

_PIPELINE = re.compile(r"\] Running HLO pass pipeline on module .*: (?P<pipeline>.+)")
# Newer versions announce a pass that is turned off, and then say that they skip it.
_PASS = re.compile(r"\] +HLO pass (?P<began>.+)$(?!\n.*\] +Skipping HLO pass)", re.M)
_ENDED = r"\] HLO pass: (?P<ended>.+) time: "
_BACKEND = r"_compiler\.cc:\d+\] (?P<backend>Compiling)\b"
_EVENT = re.compile("|".join((_PIPELINE.pattern, _PASS.pattern, _ENDED, _BACKEND)), re.M)


def passes(log: str) -> frozenset[str]:
    """Those that ran, and are not themselves pipelines."""
    return frozenset(_PASS.findall(log)) - pipelines(log)


def pipelines(log: str) -> frozenset[str]:
    return frozenset(_PIPELINE.findall(log))


def running(log: str) -> str:
    """The pass in which a compile failed: the export if none had begun, and `codegen` if the backend had taken over.

    An abort leaves its pass unfinished. A pass that returns an error is logged as ended, and no other begins.
    """
    unfinished: list[str] = []
    latest, in_backend = EXPORT, False
    for event in _EVENT.finditer(log):
        latest = event["began"] or event["pipeline"] or latest
        in_backend = in_backend or bool(event["backend"])
        if event["began"]:
            unfinished.append(event["began"])
        elif unfinished and event["ended"] == unfinished[-1]:
            unfinished.pop()
    return unfinished[-1] if unfinished else CODEGEN if in_backend else latest
