import os
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jaxlib import _hlo

from hlo_viz import jaxlib_api, worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.ir.program import Body, Instr, Program, Ref, Source
from hlo_viz.ir.types import Tensor


def without_elision(text):
    """XLA would spend seconds filling elided constants with junk."""
    return text.replace("constant({...})", 'custom-call(), custom_call_target="elided"')


def as_xla_sees_it(text):
    """XLA's own printing, with instructions renamed in order, and its count of them."""
    module, options = _hlo.hlo_module_from_text(without_elision(text)), _hlo.HloPrintOptions()
    options.canonicalize_instruction_names = True
    options.print_program_shape = False
    options.print_large_constants = True
    count = sum(len(computation.instructions()) for computation in module.computations())
    return module.to_string(options).partition(",")[2], count


def control_flow(x, key):
    x = jax.lax.cond(x[0] > 0, jnp.sin, jnp.cumsum, x + jax.random.normal(key, x.shape))
    x = jax.lax.fori_loop(0, 3, lambda i, y: y.at[i].add(1), x)
    pooled = jax.grad(lambda y: jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (2,), (2,), "VALID").sum())(x)
    return jnp.sort(pooled), jnp.linalg.solve(jnp.outer(x, x), x)


def test_what_xla_printed_is_written_back_as_xla_would_print_it():
    lowered = jax.jit(control_flow).lower(jnp.ones(4), jax.random.key(0))
    for text in (lowered.as_text("hlo"), lowered.compile().as_text()):
        program = hlo.read(text)
        assert as_xla_sees_it(hlo.write(program)) == (as_xla_sees_it(text)[0], len(program.instrs))
        assert hlo.read(hlo.write(program)).instrs == program.instrs


def test_sources_point_into_the_traced_function():
    text = jax.jit(control_flow).lower(jnp.ones(4), jax.random.key(0)).compile().as_text()
    sorts = [instr for instr in hlo.read(text).instrs.values() if instr.op == "sort"]
    assert {instr.source for instr in sorts} == {Source(__file__, control_flow.__code__.co_firstlineno + 4)}


def test_instructions_built_by_hand_are_written_so_that_xla_reads_them():
    f32, pred = (Tensor("f32"),), (Tensor("pred"),)
    inner = Body("inner", (Instr("hlo", "p", "parameter", (), f32, {"number": "0"}),), ("p",), "p")
    x = Ref("x")
    instrs = (
        Instr("hlo", "x", "parameter", (), f32, {"number": "0"}, source=Source('a "b".py', 3), scope="f/<x>\n"),
        Instr("hlo", "t", "constant", (), pred, {"value": "true"}),
        Instr(
            "hlo", "fused", "fusion", (x,), f32, {"kind": "kLoop", "control-predecessors": "{%t, %gone}"}, ("inner",)
        ),
        Instr("hlo", "if", "conditional", (Ref("t"), x, x), f32, bodies=("branch", "branch")),
    )
    branch = Body("branch", (inner.instrs[0]._replace(name="q"),), ("q",), "q")
    bodies = {"main": Body("main", instrs, ("x",), "if"), "inner": inner, "branch": branch}
    printed = hlo.read(worker.call(jaxlib_api.reprint_hlo, hlo.write(Program("m", "hlo", bodies, "main"))))
    assert (printed.instr("x").source, printed.instr("x").scope) == (Source('a "b".py', 3), "f/<x>\n")
    assert printed.instr("fused").attrs["control-predecessors"] == "{%t}"
    assert printed.instr("if").bodies == ("branch", "branch")


def test_a_retargeted_call_is_written_with_its_new_callee_whatever_its_attribute():
    program = hlo.read(
        "f { a = f32[] constant(1) } g { b = f32[] constant(2) } ENTRY e { c = f32[] new-op(), calls=f }"
    )
    entry = replace(program.main, instrs=(program.instr("c")._replace(bodies=("g",)),))
    assert "new-op(), calls=%g\n" in hlo.write(replace(program, bodies={**program.bodies, "e": entry}))


def test_a_negative_zero_that_xla_printed_keeps_its_sign_on_the_way_back():
    program = hlo.read("ENTRY e { c = f32[4] constant({-0, 0, -0.5, 1e-0}) z = c64[] constant((1, -0)) }")
    printed = hlo.read(worker.call(jaxlib_api.reprint_hlo, hlo.write_for_xla(program)))
    assert [instr.attrs["value"] for instr in printed.instrs.values()] == ["{-0, 0, -0.5, 1}", "(1, -0)"]


def corpus_files():
    root = Path(os.environ.get("HLO_VIZ_CORPUS", os.devnull))
    return sorted(path.relative_to(root).as_posix() for path in root.glob("hlo*/**/*.*") if path.is_file())


@pytest.mark.parametrize("name", corpus_files())
def test_public_hlo_has_xlas_instruction_count_and_loses_nothing(corpus, name):
    text = (corpus / name).read_text()
    for entry in hlo.entries(text):
        program = hlo.load(text, entry).initial.program
        written = hlo.write(program)
        assert hlo.read(written).instrs == program.instrs
    try:
        worker.call(jaxlib_api.reprint_hlo, without_elision(text))  # Where XLA would abort, it does so in the worker.
    except HloVizError:
        return
    printed, count = as_xla_sees_it(text)
    assert (as_xla_sees_it(written)[0], len(program.instrs)) == (printed, count)
