"""Opening and drawing real models. Needs HLO_VIZ_CORPUS."""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import hlo_viz as hv
from benchmarks.measure import (
    GEMMA,
    MIXTRAL,
    at_most,
    corpus_file,
    hlo_compile_seconds,
    report_absolute,
    report_ratio,
    seconds,
    start_table,
)


def xla_parser(path: str) -> float:
    from jaxlib import _hlo

    text = Path(path).read_text()
    return seconds(lambda: _hlo.hlo_module_from_text(text), repeat=3)


def compile_and_dump(path: str, folder: Path) -> tuple[float, float]:
    """Returns the seconds of a plain compile, and those of the compile that writes the dump."""
    dumping = {"xla_dump_to": str(folder), "xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_text": True}
    return hlo_compile_seconds(path), hlo_compile_seconds(path, **dumping)


def first_svg(path: str) -> float:
    return seconds(lambda: hv.load(path).initial.to_svg())


def first_picture(folder: Path) -> float:
    hv.load(hv.examples.text("masks")).widget()
    return seconds(lambda: hv.load(folder).widget().to_svg())


def first_pages(folder: Path) -> tuple[float, float, float]:
    """Draws the first page of every step. Returns the seconds in all, those of the slowest step, and the peak in MB."""
    times: list[float] = []
    took = seconds(lambda: times.extend(seconds(step.to_svg) for step in hv.load(folder).steps))
    return took, max(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    mixtral, gemma = str(corpus_file(MIXTRAL)), str(corpus_file(GEMMA))
    start_table()
    # Each measurement has a process to itself, so that it inherits no cache and no peak memory.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as scratch:
        ours, theirs = pool.submit(first_svg, mixtral).result(), pool.submit(xla_parser, mixtral).result()
        report_ratio("Mixtral: load and draw the overview, against XLA's parser", ours, theirs, at_most(6))
        dump = Path(scratch)
        plain, dumping = pool.submit(compile_and_dump, gemma, dump).result()
        opening = pool.submit(first_picture, dump).result()
        work = "Gemma 3: open the dump and draw the viewer's first picture, against the dumping compile"
        report_ratio(work, opening, dumping, at_most(0.2))
        report_ratio("The same, against a plain compile", opening, plain)
        drawing, slowest, megabytes = pool.submit(first_pages, dump).result()
        work = "Gemma 3: draw the first page of every step, against the dumping compile"
        report_ratio(work, drawing, dumping, at_most(2))
        report_ratio("The same, against a plain compile", drawing, plain)
        report_absolute("The same: the slowest step", slowest, "s")
        report_absolute("The same: peak memory", megabytes, "MB", at_most(1000))
        dumped = sum(path.stat().st_size for path in dump.glob("*.txt"))
        hv.load(dump).save(dump / "saved.hlotrace")
        saved = (dump / "saved.hlotrace").stat().st_size
        report_ratio(
            "Gemma 3: size of the saved trace, against the dump", saved / 1e6, dumped / 1e6, at_most(0.03), "MB"
        )


if __name__ == "__main__":
    main()
