import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hlo_viz as hv
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.ir.program import Ref, Source
from hlo_viz.ir.types import Opaque, Tensor, Token, Tuple

PRINTED = """\
HloModule rows, entry_computation_layout={(f32[2,3]{1,0})->f32[2]{0}}

%plus (a: f32[], b: f32[]) -> f32[] {
  %b = f32[] parameter(1)
  %a = f32[] parameter(0)
  ROOT %sum = f32[] add(%a, %b)
}

ENTRY %main (x: f32[2,3]) -> f32[2] {
  %x = f32[2,3]{1,0} parameter(0), sharding={devices=[2,1]<=[2]}
  %zero = f32[] constant(0)
  ROOT %total = f32[2]{0} reduce(%x, %zero), dimensions={1}, to_apply=%plus, metadata={op_name="jit(f)/sum"}
  %unused = f32[] negate(%zero)
}
"""


def module(*lines):
    return "HloModule m\nENTRY main {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def test_a_printed_module_is_read_field_by_field():
    program = hlo.read(PRINTED)
    total = program.instr("total")
    assert (program.name, program.entry, program.main.root) == ("rows", "main", "total")
    assert program.bodies["plus"].params == ("a", "b")
    assert (total.op, total.operands, total.bodies) == ("reduce", (Ref("x"), Ref("zero")), ("plus",))
    assert (dict(total.attrs), total.scope) == ({"dimensions": "{1}"}, "jit(f)/sum")
    assert dict(program.instr("x").attrs) == {"number": "0", "sharding": "{devices=[2,1]<=[2]}"}
    assert program.instr("zero").attrs["value"] == "0"


def test_spacing_comments_and_operand_types_change_nothing():
    by_hand = """// A comment with "a quote, and a {
    HloModule rows,
      entry_computation_layout={(f32[2,3]{1,0})->f32[2]{0}}
    plus{b=f32[] parameter(1) a=f32[] parameter( 0 ) ROOT sum = f32[] add(f32[] a, /*second*/ f32[] %b)} // plus
    ENTRY main(x: f32[2, 3]) -> f32[2]{0} {
      x = f32[2, 3] {1,0} parameter(0), sharding={devices=[2,1]<=[2]} // it's (
      /* zero = f32[] constant(1) */ zero = f32[] constant(0)
      ROOT total = f32[2]{0}
          reduce(f32[2,3]{1,0} x, // }
                 zero), dimensions={1}
          , to_apply=plus,
          metadata={op_name="jit(f)/sum"}

      unused = f32[] negate(zero) }"""
    assert hlo.write(hlo.read(by_hand)) == PRINTED


@pytest.mark.parametrize(
    ("text", "type_"),
    [
        ("bf16[8,128]{1,0:T(8,128)(2,1)S(1)}", Tensor("bf16", (8, 128), (), "{1,0:T(8,128)(2,1)S(1)}")),
        ("s32[]{:T(128)}", Tensor("s32", (), (), "{:T(128)}")),
        ("f32[<=4,?,2]", Tensor("f32", (None, None, 2), (4, None, None))),
        ("(token[], (), (pred[]))", Tuple((Token(), Tuple(()), Tuple((Tensor("pred"),))))),
        ("b(f32[2]{0})", Opaque("b(f32[2]{0})")),
        ("f6e3m2fn[2]", Tensor("f6e3m2fn", (2,))),
    ],
)
def test_types(text, type_):
    program = hlo.read(module(f"p = {text} parameter(0)", f"c = {text} copy({text} p)"))
    assert (program.instr("c").type, program.instr("c").operands) == (type_, (Ref("p"),))
    assert hlo.write_type(type_) == text


def test_ops_and_attributes_that_xla_lacks_are_kept():
    line = '%y = f32[] warp-drive(%x), factor={a=[1, {2}], b="},"}, literal=s32[2]{0} {1, 2}'
    assert f"ROOT {line}\n" in hlo.write(hlo.read(module("x = f32[] parameter(0)", line)))


def test_bodies_are_in_a_fixed_order_however_the_attributes_are():
    bodies = "".join(f"{name} {{ {name}.p = pred[] parameter(0) }}\n" for name in "ab")
    text = f"""HloModule m\n{bodies} ENTRY main {{ p = pred[] parameter(0)
      w = pred[] while(p), body=a, condition=b
      c = pred[] conditional(p, p, p), false_computation=a, true_computation=b }}"""
    program = hlo.read(text)
    assert program.instr("w").bodies == program.instr("c").bodies == ("b", "a")


def test_repeated_names_are_made_unique_and_the_entry_keeps_its_own():
    program = hlo.read("""HloModule m
    f { x = f32[] parameter(0)  y = f32[] negate(x)  ROOT z = f32[] abs(y), control-predecessors={x} }
    ENTRY main { x = f32[] parameter(0)  x.1 = f32[] abs(x)  ROOT z = f32[] call(x.1), to_apply=f }""")
    callee = program.bodies["f"]
    assert list(program.main.by_name) == ["x", "x.1", "z"]
    assert (list(callee.by_name), callee.params, callee.root) == (["x.2", "y", "z.1"], ("x.2",), "z.1")
    assert program.instr("y").operands == (Ref("x.2"),)
    assert program.instr("z.1").attrs["control-predecessors"] == "{x.2}"


@pytest.mark.parametrize("space", ["", "\n"], ids=["as printed", "by hand"])
def test_numbered_operands_become_tuple_elements(space):
    lines = [
        "p = ((s8[2]{0}, f32[]), f32[]) parameter(0)",
        "p_1 = f32[] add(p#1, p#1)",
        "b = f32[] add(%p#0#1, f32[] %p#1)",
    ]
    text, cache = module(*(line + space for line in lines)), hlo.Cache()
    program = hlo.read(text, cache=cache)
    assert [hlo.write_instr(instr, program.main) for instr in program.main.instrs[1:]] == [
        "%p_1.1 = f32[] get-tuple-element(%p), index=1",
        "%p_1 = f32[] add(%p_1.1, %p_1.1)",
        "%p_0 = (s8[2]{0}, f32[]) get-tuple-element(%p), index=0",
        "%p_0_1 = f32[] get-tuple-element(%p_0), index=1",
        "%b = f32[] add(%p_0_1, %p_1.1)",
    ]
    changed = hlo.read(text.replace("add(p#1", "power(p#1"), cache=cache)
    assert all(changed.instr(name) is program.instr(name) for name in ("p_0", "b"))


def test_old_metadata_gives_the_source():
    metadata = r'metadata={op_type="Add" op_name="<b>a\"b\n source_line=9" source_file="C:\\m.py" source_line=12}'
    instr = hlo.read(module(f"x = f32[] parameter(0), {metadata}")).instr("x")
    assert (instr.source, instr.scope) == (Source("C:\\m.py", 12), '<b>a"b\n source_line=9')


def with_frames(excess=0, user_line=7):
    return f"""HloModule m

FileNames
1 "/home/me/train.py"
2 "/venv/lib/python3.12/site-packages/flax/linear.py"

FunctionNames
1 "f"

FileLocations
1 {{file_name_id=1 function_name_id=1 line=30}}
2 {{file_name_id=1 function_name_id=1 line={user_line}}}
3 {{file_name_id=2 function_name_id=1 line=200}}

StackFrames
1 {{file_location_id=1 parent_frame_id={0 + excess}}}
2 {{file_location_id=2 parent_frame_id={1 + excess}}}
3 {{file_location_id=3 parent_frame_id={2 + excess}}}
4 {{file_location_id=3 parent_frame_id={0 + excess}}}

ENTRY %main () -> f32[] {{
  %mine = f32[] constant(1), metadata={{stack_frame_id=2}}
  %called = f32[] constant(1), metadata={{stack_frame_id=3}}
  %library = f32[] constant(1), metadata={{stack_frame_id=4}}
  ROOT %nowhere = f32[] constant(1), metadata={{stack_frame_id=9}}
}}
"""


@pytest.mark.parametrize("excess", [0, 1])
def test_stack_frames_give_the_innermost_line_of_the_users_own(excess):
    sources = [str(instr.source) for instr in hlo.read(with_frames(excess)).instrs.values()]
    assert sources == ["train.py:7", "train.py:7", "linear.py:200", "None"]


def test_a_cache_shares_what_is_unchanged():
    cache = hlo.Cache()
    first, second = hlo.read(PRINTED, cache=cache), hlo.read(PRINTED.replace("negate", "abs"), cache=cache)
    assert second.bodies["plus"] is first.bodies["plus"]
    assert second.instr("total") is first.instr("total")
    assert second.instr("unused").op == "abs"


def test_a_cache_notices_that_the_same_line_now_has_another_source():
    cache = hlo.Cache()
    programs = [hlo.read(with_frames(user_line=line), cache=cache) for line in (7, 8, 7)]
    assert [program.instr("mine").source.line for program in programs] == [7, 8, 7]


X = "x = f32[2] parameter(0)"
TYPOS = [
    (module(X, "y = f32[2] add(x, z)"), 4, "`z`, which is not defined"),
    (module("t = (f32[]) parameter(0)", "a = f32[] abs(t#0)", "b = f32[] abs(t#1)"), 5, "`t#1`, which is not"),
    (module("x = f32[2] parameter(1)"), 3, r"no parameter\(0\)"),
    (module(X, "y = f32[2] parameter(0)"), 4, r"parameter\(0\) twice"),
    (module("x = f32[2] parameter(first)"), 3, "takes its number"),
    (module("a = f32[] abs(b)", "b = f32[] abs(a)"), 3, "before it is defined"),
    (module("a = f32[] abs(a)"), 3, "uses itself"),
    (module(X, "x = f32[2] abs(x)"), 4, "defined twice"),
    (module(f"ROOT {X}", "ROOT y = f32[2] abs(x)"), 4, "second ROOT"),
    (module(X, "y = f32[2] add(x, x", "z = f32[2] abs(y)"), 4, "never closed"),
    (module(X, "y = f32[2] add(x, x"), 4, "never closed"),
    (module(X, "y = f32[2] add(x x)"), 4, "not one operand"),
    (module(X, "y = f32[2] add(x,)"), 4, "not one operand"),
    (module(X, "y f32[2] abs(x)"), 4, "expected an instruction"),
    (module(X, "y = f32[2] abs"), 4, "expected an op"),
    (module(X, "y = 3"), 4, "expected a type"),
    (module(X, "y = f32[2] reverse(x), dimensions"), 4, "key=value"),
    (module(X, "y = f32[2] reverse(x), dimensions={0}, dimensions={0}"), 4, "given twice"),
    (module(X, 'y = f32[2] abs(x), metadata={op_name="y}', "z = f32[2] abs(y)"), 4, "quotes closed"),
    (module(X, "y = f32[2] reverse(x), dimensions={0", "z = f32[2] abs(y)"), 4, "runs on"),
    (module("x = float32[2] parameter(0)"), 3, "not an element type"),
    (module("x = f32[2x3] parameter(0)"), 3, "not a size"),
    (module("x = (f32[2], 3) parameter(0)"), 3, "not a type"),
    (module("x = f32[2] constant({1, 2, 3})"), 3, "too many elements"),
    (module(X, "y = f32[2] call(x), to_apply=ghost"), 4, "`ghost` is not defined"),
    (module(X, "y = f32[2] call(x), to_apply=main"), 4, "no recursion"),
    (module(), 2, "no instructions"),
    (module(X) + "main {\n" + X + "\n}", 5, "already defined on line 2"),
    (module(X) + "ENTRY other {\n" + X + "\n}", 5, "one ENTRY"),
    (module(X) + "}\n", 5, "expected a computation"),
    ("HloModule m\n", 1, "before its first instruction"),
    (f"{X}\n}}\n{X}", 2, "first line is missing"),
    (module(f"x = {'(' * 5000}f32[]{')' * 5000} parameter(0)"), 3, "nested"),
    (module(f"x = f32[] constant({'{' * 5000}1{'}' * 5000}), a=({'(' * 5000})"), 3, "deep"),
]


@pytest.mark.parametrize(("text", "line", "cause"), TYPOS, ids=[cause for _, _, cause in TYPOS])
def test_a_typo_gives_its_line_and_cause(text, line, cause):
    with pytest.raises(HloVizError, match=f"^line {line}: .*{cause}"):
        hlo.read(text)


@pytest.mark.parametrize("line", ["y = add(x, x)", "y = f32[2] add(f32[2] abs(x), x)"])
def test_xla_fills_in_its_shorthands(line):
    instr = hlo.read(module(X, line)).instr("y")
    assert (instr.op, str(instr.type), instr.operands[1]) == ("add", "f32[2]", Ref("x"))


def test_a_shorthand_that_xla_refuses_gives_both_reasons():
    with pytest.raises(HloVizError, match=r"(?s)line 4: .*type is missing.*XLA cannot read it either"):
        hlo.read(module(X, "y = reshape(x)"))


def test_a_text_cut_anywhere_shows_the_instructions_that_are_whole():
    whole = hlo.read(PRINTED)
    for end in range(PRINTED.index("\n  %a"), PRINTED.rindex("}")):
        text = PRINTED[:end]
        record = hlo.load(text)
        program = record.initial.program
        finished = [name for name in whole.instrs if f"%{name} = " in text[: text.rindex("\n")]]
        assert list(program.instrs)[: len(finished)] == finished, text
        assert all(program.instr(name) == whole.instr(name) for name in finished)
        assert f"ends at line {len(text.rstrip().splitlines())}," in record.notes[0]
        assert hlo.CUT_SHORT in hlo.read(hlo.write(program)).attrs


def test_a_module_with_no_entry_is_whole_if_its_last_computation_fits_the_header():
    assert hlo.load(PRINTED.replace("ENTRY ", "")).notes == ()


HELPER = "{\n a = f32[] parameter(0)\n ROOT s = f32[] sine(a)\n}\n"


@pytest.mark.parametrize(
    "start",
    [
        "HloModule m, entry_computation_layout={(f32[])->f32[]}\nsub ",
        'HloModule m\nFileNames\n1 "model.py"\n\nsub ',
        "HloModule m\n%sub.3 (a: f32[]) -> f32[] ",
        "HloModule m\nregion_0.3 ",
    ],
)
def test_printed_text_that_ends_between_computations_does_not_run_a_helper(start):
    trace = hv.load(start + HELPER)
    assert "before its ENTRY computation" in trace.notes[0]
    with pytest.raises(HloVizError, match="cut short"):
        trace.final.run(1.0)


@pytest.mark.parametrize("layout", ["", ", entry_computation_layout={(f32[]) -> f32[]}"])
def test_a_written_module_with_no_entry_says_which_computation_stands_for_it(layout):
    trace = hv.load(f"HloModule m{layout}\nwave {HELPER}")
    assert "`wave`, is taken for it" in trace.notes[0]
    assert trace.final.run(1.0)[0] == pytest.approx(0.841471)


def test_loose_instructions_get_parameters_for_what_they_lack():
    record = hlo.load("%s = f32[4]{0} add(f32[4]{0} %a, %b#2)\n%f = f32[4]{0} fusion(%s), kind=kLoop, calls=%fused.3")
    program = record.initial.program
    assert program.main.params == ("a", "b_2")
    assert (str(program.instr("a").type), program.main.root) == ("f32[4]", "f")
    assert (program.instr("f").bodies, program.instr("f").attrs["calls"]) == ((), "%fused.3")
    assert "`a`, `b_2`" in record.notes[0]
    assert "`fused.3`" in record.notes[1]


def test_a_long_chain_of_calls_needs_no_recursion():
    calls = [
        f"f{n} {{\n p{n} = f32[] parameter(0)\n c{n} = f32[] call(p{n}), to_apply=f{n + 1}\n}}" for n in range(3000)
    ]
    program = hlo.read("\n".join(["HloModule m", *calls, "f3000 {\n p = f32[] parameter(0)\n}"]))
    assert list(hlo.read(hlo.write(program)).bodies) == [f"f{n}" for n in range(3000, -1, -1)]


@settings(max_examples=400)
@given(st.integers(0, len(PRINTED)), st.integers(0, 12), st.text(' \n"(){}[],%/*\\0é', max_size=3))
def test_damaged_text_is_refused_or_reads_as_something_that_can_be_written(start, length, inserted):
    program = None
    with contextlib.suppress(HloVizError):
        program = hlo.read(PRINTED[:start] + inserted + PRINTED[start + length :])
    if program:
        assert hlo.read(hlo.write(program)).instrs == program.instrs
