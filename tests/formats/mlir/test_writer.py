from dataclasses import replace

import pytest

from hlo_viz.formats import mlir
from hlo_viz.ir.program import Body, Instr, Program, Ref, Source
from hlo_viz.ir.types import Tensor

WRITERS = [mlir.write, mlir.write_generic]


def program_of(*instrs):
    body = Body("main", instrs, (instrs[0].name,), instrs[-1].name, "function")
    return Program("main", "mlir", {"main": body}, "main")


@pytest.mark.parametrize("write", WRITERS)
def test_mlir_finds_the_same_module_in_what_we_write(forms, meaning, write):
    assert meaning(write(mlir.read(forms))) == meaning(forms)


def test_the_generic_form_reads_as_the_custom_one_does(forms, meaning):
    assert meaning(mlir.write(mlir.read(meaning(forms)))) == meaning(forms)


def test_text_is_a_fixed_point_and_names_every_value(forms):
    program = mlir.read(forms)
    text = mlir.write(program)
    assert mlir.write(mlir.read(text)) == text
    assert all(f"%{instr.name}" in text for instr in program.instrs.values() if instr.types)
    assert "%sum = stablehlo.add %x, %ones : tensor<4xf32>\n" in text


@pytest.mark.parametrize("write", WRITERS)
def test_unranked_ops_and_odd_sources_are_read_back(write):
    unranked, source = (Tensor("f32", None),), Source('a"b\n<script>.py', 7)
    program = program_of(
        Instr("mlir", "x", "argument", (), unranked),
        Instr("mlir", "y", "stablehlo.multiply", (Ref("x"), Ref("x")), unranked, source=source, scope="a\\b // c"),
        Instr("mlir", "return.1", "func.return", (Ref("y"),), ()),
    )
    assert mlir.read(write(program)).main.instrs == program.main.instrs


@pytest.mark.parametrize("write", WRITERS)
def test_names_that_mlir_forbids_are_respelled(meaning, write):
    scalar = (Tensor("f32"),)
    program = program_of(
        Instr("mlir", "0.a b", "argument", (), scalar),
        Instr("mlir", "0.a.b", "stablehlo.abs", (Ref("0.a b"),), scalar),
        Instr("mlir", "end", "func.return", (Ref("0.a.b"),), ()),
    )
    assert '"stablehlo.abs"(%arg0)' in meaning(write(program))


def test_a_call_follows_its_bodies(forms):
    program = mlir.read(forms)
    main = replace(
        program.main,
        instrs=tuple(i._replace(bodies=("declared",)) if i.name == "named" else i for i in program.main.instrs),
    )
    assert "decomposition = @declared" in mlir.write(replace(program, bodies={**program.bodies, "main": main}))


def test_mhlo_keeps_its_own_tokens_and_bounds(meaning):
    bounded = "tensor<?xf32, #mhlo.type_extensions<bounds = [3]>>"
    text = f"""func.func @main(%t: !mhlo.token, %x: {bounded}) -> !mhlo.token {{
      %0 = "mhlo.after_all"(%t) : (!mhlo.token) -> !mhlo.token
      return %0 : !mhlo.token
    }}"""
    assert meaning(mlir.write(mlir.read(text))) == meaning(text)
