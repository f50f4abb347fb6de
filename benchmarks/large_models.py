"""Opening and drawing real models. Needs HLO_VIZ_CORPUS."""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import hlo_viz as hv
from benchmarks.measure import GEMMA, MIXTRAL, corpus_file, report, seconds
from hlo_viz import jaxlib_api


def xla_parser(path: str) -> float:
    from jaxlib import _hlo

    text = Path(path).read_text()
    return seconds(lambda: _hlo.hlo_module_from_text(text), repeat=3)


def compile_and_dump(path: str, folder: Path) -> tuple[float, float]:
    """The seconds of a plain compile, and of the compile that makes the dump."""
    from jax.extend import backend

    module, client = jaxlib_api.hlo_to_stablehlo(Path(path).read_text()), backend.get_backend()

    def compile_with(**options: object) -> None:
        client.compile_and_load(
            module, client.devices()[:1], backend.get_compile_options(1, 1, env_options_overrides=options)
        )

    dumping = {"xla_dump_to": str(folder), "xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_text": True}
    return seconds(compile_with), seconds(lambda: compile_with(**dumping))


def first_svg(path: str) -> float:
    return seconds(lambda: hv.load(path).initial.to_svg())


def first_picture(folder: Path) -> float:
    hv.load(hv.examples.text("masks")).widget()
    return seconds(lambda: hv.load(folder).widget().to_svg())


def every_step(folder: Path) -> tuple[float, float]:
    took = seconds(lambda: [step.to_svg() for step in hv.load(folder).steps])
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    mixtral, gemma = str(corpus_file(MIXTRAL)), str(corpus_file(GEMMA))
    # Each measurement has a process to itself, so that none inherits a cache or a peak of memory.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as scratch:
        ours, theirs = pool.submit(first_svg, mixtral).result(), pool.submit(xla_parser, mixtral).result()
        report("Mixtral: load to first SVG, against XLA's parser", ours, theirs, "at most 6")
        dump = Path(scratch)
        plain, compiling = pool.submit(compile_and_dump, gemma, dump).result()
        opening = pool.submit(first_picture, dump).result()
        report("Gemma 3's dump: open to first picture, against its compile", opening, compiling, "at most 0.2")
        drawing, megabytes = pool.submit(every_step, dump).result()
        report("Gemma 3's dump: diff and draw every step, against its compile", drawing, compiling, "at most 2")
        report("The same, against a compile that dumps nothing", drawing, plain, "none")
        report("The same: peak memory, against 1 GB", megabytes, 1000, "at most 1", "MB")
        dumped = sum(path.stat().st_size for path in dump.glob("*.txt"))
        hv.load(dump).save(dump / "saved.hlotrace")
        saved = (dump / "saved.hlotrace").stat().st_size
        report("Gemma 3's dump: saved, against the dump", saved / 1e6, dumped / 1e6, "at most 0.03", "MB")


if __name__ == "__main__":
    main()
