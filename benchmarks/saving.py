"""The size of a saved trace, against the dump that it came from.

With the path of an HLO file, such as Gemma 3's, it compiles and dumps that. With none, a train step of 6 layers.
"""

import sys
import tempfile
from pathlib import Path

import jax
from jax.extend import backend

import hlo_viz as hv
from benchmarks.measure import report, seconds
from hlo_viz import jaxlib_api
from hlo_viz.examples import transformer


def compile_and_dump(hlo_file: str | None, folder: Path) -> float:
    """The seconds that the compile took."""
    options = {"xla_dump_to": str(folder), "xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_text": True}
    if hlo_file is None:
        train_step, shapes = transformer.make(6)
        lowered = jax.jit(train_step).lower(*shapes)
        return seconds(lambda: lowered.compile(options))
    module, client = jaxlib_api.hlo_to_stablehlo(Path(hlo_file).read_text()), backend.get_backend()
    compile_options = backend.get_compile_options(1, 1, env_options_overrides=options)
    return seconds(lambda: client.compile_and_load(module, client.devices()[:1], compile_options))


def main(hlo_file: str | None = None) -> None:
    name = Path(hlo_file).stem if hlo_file else "Train step"
    with tempfile.TemporaryDirectory() as scratch:
        dump, saved = Path(scratch, "dump"), Path(scratch, "saved.hlotrace")
        compiling = compile_and_dump(hlo_file, dump)
        dumped = sum(path.stat().st_size for path in dump.glob("*.txt"))
        saving = seconds(lambda: hv.load(dump).save(saved))
        opening = seconds(lambda: hv.load(saved).final.nodes)
        report(f"{name}: saved, against its dump", saved.stat().st_size / 1e6, dumped / 1e6, "at most 0.03", "MB")
        report(f"{name}: open the dump and save it, against its compile", saving, compiling, "")
        report(f"{name}: open the saved trace, against its compile", opening, compiling, "")


if __name__ == "__main__":
    main(*sys.argv[1:])
