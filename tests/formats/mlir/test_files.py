import pytest
from jaxlib.mlir import ir

from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir

S = "tensor<f32>"


def function(name, op="stablehlo.abs %a"):
    types = f"({S}) -> {S}"
    return f"func.func @{name}(%a: {S}) -> {S} {{\n  %0 = {op} : {types}\n  return %0 : {S}\n}}\n"


def functions(program):
    return [body.name for body in program.bodies.values() if body.kind == "function"]


def test_an_entry_brings_only_what_it_calls():
    text = function("leaf") + function("f", "call @leaf(%a)") + function("other")
    assert mlir.entries(text) == ["leaf", "f", "other"]
    assert functions(mlir.read(text, entry="f")) == ["leaf", "f"]
    assert mlir.read(text, entry="other").main.params == ("a",)


def test_the_default_is_the_whole_module_and_says_which_entry_it_took():
    record = mlir.load(function("leaf") + function("f", "call @leaf(%a)") + function("other"))
    assert (record.entry, functions(record.final.program)) == ("f", ["leaf", "f", "other"])
    assert "entry=" in record.notes[0]
    assert record.reopen("other").final.program.entry == "other"


def test_main_needs_no_note():
    record = mlir.load(function("other") + function("main"))
    assert (record.entry, record.notes) == ("main", ())


@pytest.mark.parametrize("separator", ["// -----\n", "\n"])
def test_functions_of_one_name_are_each_an_entry(separator):
    text = function("main") + separator + function("main", "stablehlo.negate %a")
    assert mlir.entries(text) == ["main", "main#2"]
    record = mlir.load(text, "main#2")
    instr = record.final.program.instr("0")
    assert (instr.op, instr.source.line) == ("stablehlo.negate", 7)
    assert "stablehlo.negate" in record.source_lines["<text>"][7]


@pytest.mark.parametrize("separator", ["// -----\n", "\n"])
@pytest.mark.parametrize("damage", [("%a :", "%b :"), ("{", "{{"), (":", ""), ("  %0", "} %0"), ("(%a: ", "(%a ")])
def test_a_bad_function_costs_no_other(separator, damage):
    text = separator.join([function("first"), function("bad").replace(*damage), function("last"), function("end")])
    assert mlir.entries(text) == ["first", "bad", "last", "end"]
    for name in ("first", "last"):
        program = mlir.read(text, entry=name)
        assert (functions(program), program.preamble) == ([name], "")
    with pytest.raises(HloVizError, match=r"line [6-9]: "):
        mlir.read(text, entry="bad")


def test_what_is_left_out_is_noted():
    text = function("main") + function("bad", "stablehlo.abs %b") + "// -----\n???\n"
    notes = "\n".join(mlir.load(text).notes)
    assert "@bad is left out: line 6" in notes
    assert "could not be read: line 10" in notes


def test_an_unknown_entry_lists_the_known_ones():
    with pytest.raises(HloVizError, match=r"no entry 'g'.* f"):
        mlir.read(function("f"), entry="g")


def test_a_text_cut_anywhere_shows_what_is_there_and_says_where_it_ends():
    text = "module {\n" + function("main", "call @leaf(%a)") + function("leaf") + "}"
    for end in range(text.index("  return"), len(text)):
        record = mlir.load(text[:end])
        last_line = text[:end].rstrip().count("\n") + 1
        assert f"cut short at line {last_line}" in record.notes[-1]
        assert "func.call @leaf" in mlir.write(record.final.program)


def test_mlir_is_told_from_hlo_and_prose():
    assert mlir.is_mlir("// comment\n" + function("f"))
    assert mlir.is_mlir('"builtin.module"() ({\n}) : () -> ()')
    assert not mlir.is_mlir("HloModule m\nENTRY e {\n  %x = f32[] parameter(0)\n}")
    assert not mlir.is_mlir("a module of functions")


@pytest.mark.parametrize("folder", ["stablehlo", "tf", "tfl"])
def test_every_function_of_the_corpus_opens_and_mlir_finds_nothing_lost(corpus, meaning, folder):
    paths = sorted((corpus / folder).rglob("*.mlir"))
    assert paths
    for path in paths:
        for part in path.read_text().split("\n// -----\n"):
            if not mlir.is_mlir(part):
                continue
            record = mlir.load(part)
            assert not any("left out" in note or "could not" in note for note in record.notes), path
            written = mlir.write(record.final.program)
            assert mlir.write(mlir.read(written)) == written, path
            try:
                expected = meaning(part)
            except ir.MLIRError:
                continue
            assert meaning(written) == expected, path
