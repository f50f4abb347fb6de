import pytest

from hlo_viz import jaxlib_api
from hlo_viz.formats import hlo, mlir
from hlo_viz.values import infer
from hlo_viz.xla import run as xla

REDUCERS = "".join(
    f"{op}_{dtype} {{\n  {op}_{dtype}_a = {dtype}[] parameter(0)\n  {op}_{dtype}_b = {dtype}[] parameter(1)\n"
    f"  ROOT {op}_{dtype}_r = {dtype}[] {op}({op}_{dtype}_a, {op}_{dtype}_b)\n}}\n"
    for op, dtypes in {"add": "s32 f32", "maximum": "s32 f32", "minimum": "s32", "or": "pred", "and": "pred"}.items()
    for dtype in dtypes.split()
)


def hlo_text(entry, computations=""):
    """A module around the entry's instructions, which may be separated by semicolons. The last is the root."""
    *lines, root = (line.strip() for line in entry.replace(";", "\n").splitlines() if line.strip())
    body = "\n".join([*lines, f"ROOT {root}"])
    computations = computations.replace(";", "\n").replace("{ ", "{\n").replace(" }", "\n}")
    return f"HloModule m\n{REDUCERS}\n{computations}\nENTRY main {{\n{body}\n}}"


@pytest.fixture(scope="session")
def module():
    return lambda entry, computations="": hlo.read(hlo_text(entry, computations))


@pytest.fixture(scope="session")
def facts_of(module):
    return lambda entry, computations="": infer(module(entry, computations))


@pytest.fixture
def compiles(monkeypatch):
    """The programs that XLA has been asked to run."""
    programs, run = [], xla.run

    def counted(program, args, call):
        programs.append(program)
        return run(program, args, call=call)

    monkeypatch.setattr(xla, "run", counted)
    return programs


@pytest.fixture(scope="session")
def as_stablehlo():
    """The same program, as XLA itself translates it."""
    return lambda program: mlir.load_bytes(jaxlib_api.hlo_to_stablehlo(hlo.write(program))).initial.program
