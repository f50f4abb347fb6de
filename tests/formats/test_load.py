import bz2
import gzip
import lzma
import os
import subprocess
import sys
import textwrap
import threading

import jax
import jax.numpy as jnp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jaxlib import _hlo

from hlo_viz.errors import HloVizError
from hlo_viz.formats import limits
from hlo_viz.formats import load as loading
from hlo_viz.formats.load import entries, load
from hlo_viz.formats.text import write
from hlo_viz.ir.literals import constant_value

HLO = """\
HloModule double

ENTRY main {
  x = f32[4] parameter(0)
  ROOT y = f32[4] add(x, x), metadata={op_name="größe"}
}
"""
MLIR = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "indented": lambda text: "\n" + textwrap.indent(text, "    "),
    "indented but for its first line": lambda text: textwrap.indent(text, "\t").lstrip(),
    "no-break spaces": lambda text: text.replace("  ", "\xa0\xa0"),
    "colours": lambda text: text.replace("main", "\x1b[1;32mmain\x1b[0m"),
    "fence": lambda text: f"```\n{text}```",
    "fence with prose": lambda text: f"It fails (why?):\n\n```sh\nrun it\n```\n  ~~~mlir\n{text}  ~~~\nThanks {{\n",
    "fence never closed": lambda text: f"```hlo\n{text}",
    "fence on the last line": lambda text: f"```\n{text.rstrip()}```",
    "added by a patch": lambda text: textwrap.indent(text, "+"),
    "changed by a patch": lambda text: "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-  %y = old(%x)\n" + textwrap.indent(text, " "),
    "a patch in a fence": lambda text: f"- %y is wrong:\n```diff\n{textwrap.indent(text, '+ ')}-}}\n```\n",
    "no last newline": str.rstrip,
}


def ops(record):
    return [instr.op for instr in record.final.program.instrs.values()]


def meaning(record):
    return [instr[:6] for instr in record.final.program.instrs.values()]


@pytest.mark.parametrize("text", [HLO, HLO.partition("\n\n")[2], MLIR], ids=["hlo", "no header", "mlir"])
@pytest.mark.parametrize("paste", PASTES)
def test_pasting_changes_nothing(tmp_path, text, paste):
    path = tmp_path / "misleading.tflite"
    path.write_bytes(PASTES[paste](text).encode())
    for source in (PASTES[paste](text), path, str(path), path.read_bytes()):
        record = load(source)
        assert (meaning(record), record.steps, record.notes) == (meaning(load(text)), (), ())


def test_lines_of_ir_that_begin_with_a_sign_are_no_marks_of_a_patch():
    text = """func.func @main()
-> tensor<3xf32> {
-  %c = stablehlo.constant dense<0.0> : tensor<3xf32>
+  %c = stablehlo.constant dense<[
-1.0,
-2.0, 3.0]> : tensor<3xf32>
return %c : tensor<3xf32>
}"""
    constant = load(text).final.program.instr("c")
    assert (constant_value(constant).tolist(), constant.source.line) == ([-1, -2, 3], 4)


@pytest.mark.parametrize("text", [MLIR, f"module {{\n{MLIR}}}\n"])
def test_prose_around_mlir_is_passed_over_with_a_note(text):
    record = load(f"WARNING: no GPU was found (falling back).\n# my module\n{text}Thanks!\n")
    assert meaning(record) == meaning(load(text))
    assert record.notes == (f"Lines that are not MLIR were passed over: 1, 2, {len(text.splitlines()) + 3}.",)


@pytest.mark.parametrize("text", [HLO, MLIR])
def test_an_entry_is_a_name(text):
    with pytest.raises(HloVizError, match="entry= takes one of the names"):
        load(text, entry=0)


def test_an_error_names_the_file_and_its_own_line(tmp_path):
    path = tmp_path / "issue.md"
    path.write_text(f"Two modules:\n```\n{HLO}```\nand\n```\n{HLO.replace('(x, x)', '(x, ghost)')}```\n")
    assert entries(path) == ["double", "double#2"]
    assert ops(load(path, entry="double")) == ["parameter", "add"]
    with pytest.raises(HloVizError, match=r"issue\.md: line 16: .*ghost"):
        load(path, entry="double#2")


def test_of_several_modules_the_largest_opens_and_the_others_can():
    record = load(HLO + HLO.replace("double", "square").replace("add", "multiply"))
    assert (record.entries, record.entry, ops(record)[-1]) == (("double", "square"), "square", "multiply")
    assert "largest of 2" in record.notes[0]
    assert ops(record.reopen("double"))[-1] == "add"


def test_a_separator_divides_only_what_cannot_be_one_module():
    body = HLO.partition("\n\n")[2]
    assert entries(f"{body}\n// -----\n{body}") == ["main", "main#2"]
    assert entries(HLO.replace("ENTRY", "f {\n  c = f32[] constant(1)\n}\n// -----\nENTRY")) == ["double"]


@pytest.mark.parametrize("prefix", ["", "I0312 10:00:01.123456   4242 compiler.cc:99] "])
def test_a_module_in_a_log_opens(prefix):
    record = load(textwrap.indent(f"compiling (step 1\n{HLO}done in 3 s\n", prefix, lambda _: True))
    assert meaning(record) == meaning(load(HLO))
    assert "ends at line 7" in record.notes[0]


def test_a_stray_brace_is_an_error_and_not_the_end_of_the_module():
    with pytest.raises(HloVizError, match="line 6"):
        load(HLO.replace("  ROOT", "}\n  ROOT").removesuffix("}\n"))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_files_open_and_damaged_ones_say_so(compress):
    data = compress(HLO.encode())
    assert meaning(load(data)) == meaning(load(HLO))
    with pytest.raises(HloVizError, match="damaged or cut short"):
        load(data[:-12])


def length_delimited(message):
    return b"\x0a" + bytes([len(message) % 128 + 128, len(message) // 128]) + message


@pytest.mark.parametrize("wrappers", [0, 1, 2], ids=["HloModuleProto", "HloProto", "HloSnapshot"])
def test_serialized_modules_open_with_their_constants(wrappers):
    value = f"{{{', '.join(map(str, range(20)))}}}"
    data = _hlo.hlo_module_from_text(f"HloModule m\nENTRY e {{ c = s32[20] constant({value}) }}")
    data = data.as_serialized_hlo_module_proto()
    for _ in range(wrappers):
        data = length_delimited(data)
    assert load(data).initial.program.instr("c").attrs["value"] == value


def test_a_serialized_module_that_xla_rejects_is_an_error():
    data = _hlo.hlo_module_from_text(HLO).as_serialized_hlo_module_proto()
    with pytest.raises(HloVizError, match="--xla_dump_hlo_as_text"):
        load(data.replace(b"add", b"zzz"))


def test_portable_artifacts_open():
    exported = jax.export.export(jax.jit(jnp.tanh))(jnp.ones(3))
    assert "stablehlo.tanh" in ops(load(exported.mlir_module_serialized))
    assert "main" in entries(exported.mlir_module_serialized)


def test_a_folder_of_loose_files_has_an_entry_for_each(tmp_path):
    (tmp_path / "a.hlo").write_text(HLO)
    (tmp_path / "make.py").write_text(f'TEXT = """\n{MLIR}"""')
    (tmp_path / "photo").write_bytes(b"\x1f\x8b\0\0")
    assert entries(tmp_path) == ["double"]
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper" / "b.txt").write_text(MLIR)
    assert entries(tmp_path) == ["a.hlo", "deeper/b.txt"]
    assert ops(load(tmp_path, entry="a")) == ["parameter", "add"]


def test_a_pipe_opens(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[HLO], daemon=True).start()
    assert write(load(tmp_path / "pipe").initial.program) == write(load(HLO).initial.program)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty.*--xla_dump_to"),
        (b" \r\n", "empty"),
        (b"\x7fELF\2\1\0\0", "binary.*--xla_dump_to"),
        (HLO.encode("utf-16"), "not UTF-8"),
        (b"// Only a remark.\n", "only comments"),
        (b"\n\nname,age\n", "line 3: `name,age` begins neither HLO nor MLIR"),
    ],
)
def test_a_file_that_holds_no_ir_names_the_cause(tmp_path, contents, cause):
    (tmp_path / "input").write_bytes(contents)
    for function in (load, entries):
        with pytest.raises(HloVizError, match=f"input: .*{cause}"):
            function(tmp_path / "input")


def test_what_is_no_input_names_the_cause(tmp_path):
    causes = [
        (tmp_path, "no dumps.*--xla_dump_to"),
        ("missing/model.hlo", "missing/model.hlo: there is no such file"),
        ("x" * 3000, "cannot be read|no such file"),
        (os.devnull, "neither a file nor a folder"),
        ("", "empty"),
        (jnp.tanh, "to trace"),
    ]
    for source, cause in causes:
        with pytest.raises(HloVizError, match=cause):
            load(source)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES * 64)
    with pytest.raises(HloVizError, match="limit of 2 GiB"):
        load(tmp_path / "huge")


def test_a_folder_of_too_many_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    with pytest.raises(HloVizError, match="limit of 2 files"):
        load(tmp_path)


@settings(max_examples=200)
@given(
    st.sampled_from([b"", b"\n\1", b"PK\3\4", b"\x1f\x8b", b"BZh", b"hlotrace 1\n", b"HloModule ", b"```\n"]),
    st.binary(),
)
def test_noise_is_refused_as_bad_input(start, noise):
    with pytest.raises(HloVizError):
        load(start + noise)


def test_reading_hlo_does_not_import_jax():
    code = "import sys; from hlo_viz.formats.load import load; load(sys.argv[1]); print('jaxlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, HLO], text=True) == "False\n"


def test_public_dump_folders_open(corpus):
    folders = [path for path in (corpus / "hlo_dumps").rglob("*") if path.is_dir()]
    assert folders
    for folder in folders:
        record = load(folder)
        assert record.initial.program.instrs
        assert len(record.entries) == sum(path.is_file() for path in folder.rglob("*"))
    assert "cut short: it ends at line 2000" in load(corpus / "hlo_dumps/maxtext_tpu_truncated").notes[0]


def test_a_new_row_in_the_table_of_formats_is_opened_found_in_folders_and_named_in_errors(tmp_path, monkeypatch):
    def load_reversed(data, entry):
        return load(data[:0:-1].decode(), entry=entry)

    row = loading.InputFormat("reversed text", lambda data: data.startswith(b"\x07"), load_reversed)
    monkeypatch.setattr(loading, "FORMATS", (*loading.FORMATS, row))
    (tmp_path / "module").write_bytes(b"\x07" + b"ENTRY e { ROOT one = f32[] constant(1) }"[::-1])
    assert list(load(tmp_path).final.program.instrs) == ["one"]
    assert entries(tmp_path / "module") == ["e"]
    with pytest.raises(HloVizError, match=r"hlo_viz opens HLO text, .* reversed text, and dump folders"):
        load(b"\0\1")


def test_words_in_the_users_text_do_not_decide_whether_it_is_cut_short():
    text = "func.func @main(%x: tensor<f32>) {\n%a = stablehlo.abs %x : tensor<f32>\n%b = stablehlo.abs %NAME\n\nreturn"
    for name in ("missing", "closing"):
        with pytest.raises(HloVizError, match=f"line 3: %{name} is not defined"):
            load(text.replace("NAME", name))
