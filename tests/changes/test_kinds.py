"""A title is true of every rewrite of its kind, and a caption describes its own picture.

The claims are checked against the printed module and the values that the interpreter computes, which titles never see.
"""

import re
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from benchmarks.lineage import models, values
from hlo_viz.changes.descriptions import describe
from hlo_viz.changes.summary import summarize
from hlo_viz.draw.scene import Size
from hlo_viz.draw.select import comparison
from hlo_viz.draw.select.change import change_scene
from hlo_viz.draw.select.parts import split_change

X = np.ones((4, 4), np.float32)
ARITHMETIC = r" (add|subtract|multiply|divide|exponential|tanh|maximum|compare|select|convert|rsqrt|sqrt|negate)\("


@cache
def traced(model):
    return hv.trace(model())


def titles(step):
    return [kind.title for kind in step.kinds]


class Evidence:
    """One rewrite, with the text of its instructions and the values of the module before it."""

    def __init__(self, rewrite, lines, sums):
        self.rewrite, self.lines, self.sums = rewrite, lines, sums
        self.before, self.after = rewrite.before.program, rewrite.after.program
        self.old, self.new = next(iter(rewrite.replaced.items()), (None, None))

    def equal(self, old, new, side):
        """Whether a node before has the value of a node on one side. It is true if either could not be run."""
        first, second = self.sums(0).get(old), self.sums(side).get(new)
        return first is None or second is None or values.agree(first, second, in_order=True)

    def has_the_value_of_an_input(self):
        chain = [self.old]
        for name in chain:
            chain += [ref.name for ref in self.before.instrs[name].operands if len(chain) < 64]
        alike = (
            name for name in chain[1:] if str(self.before.instrs[name].type) == str(self.before.instrs[self.old].type)
        )
        return any(self.equal(self.old, name, 0) for name in alike)

    def is_reciprocal(self):
        def constant(program, name):
            instr = program.instrs[program.instrs[name].operands[1].name]
            while instr.operands:
                instr = program.instrs[instr.operands[0].name]
            return np.array(re.findall(r"-?\d[\d.]*(?:e[-+]?\d+)?", instr.attrs["value"]), float)

        return np.allclose(constant(self.before, self.old) * constant(self.after, self.new), 1, rtol=1e-2)

    def is_unused(self, side, name):
        return not self.lines(side).count("%" + name)

    def fused(self):
        fusion = next(
            self.after.instrs[n]
            for n in self.rewrite.added + self.rewrite.changed
            if self.after.instrs[n].op == "fusion"
        )
        body = self.after.bodies[fusion.bodies[0]]
        return "".join(f" {instr.op}(" for instr in body.instrs if instr.op != "parameter")

    def copies(self):
        copies = [self.after.instrs[name] for name in self.rewrite.added if self.after.instrs[name].op == "copy"]
        return [(self.after.instrs[copy.operands[0].name], copy) for copy in copies]

    def transposes_for_free(self):
        """Whether numpy finds the transposed array contiguous in the layout that the transpose was given."""
        transpose = self.copies()[0][0]
        operand = self.after.instrs[transpose.operands[0].name].type
        major_first, wanted = (
            [int(n) for n in re.findall(r"\d+", t.layout.split(":")[0])][::-1] for t in (operand, transpose.type)
        )
        array = np.empty([2] * operand.rank).transpose(np.argsort(major_first))
        order = [int(n) for n in re.findall(r"\d+", transpose.attrs["dimensions"])]
        return array.transpose(order).transpose(wanted).flags.c_contiguous


CLAIMS = {
    r".*changes nothing|.*cancel out.*|remove an? \w+ (of|by|with) \S+|remove a select whose .*": lambda e, m: (
        not e.rewrite.added and e.has_the_value_of_an_input()
    ),
    r"divide by a constant .*": lambda e, m: e.is_reciprocal(),
    r"merge an? (\S+) with an identical one": lambda e, m: e.after.instrs[e.new].op.endswith(e.before.instrs[e.old].op),
    r"fold an? (\S+) of constants .*": lambda e, m: "const" in (e.after.instrs[e.new].op.lower() + "".join(
        e.after.instrs[ref.name].op for ref in e.after.instrs[e.new].operands)),
    r"remove an unused (\S+)": lambda e, m: e.is_unused(0, e.rewrite.removed[0]),
    r"make an? (\S+) that nothing uses": lambda e, m: e.is_unused(1, e.rewrite.added[0]),
    r"(?:fuse|hand) an? (\S+) (with the ops around it|to .*)": lambda e, m: f" {m[1]}(" in e.fused(),
    r"wrap an? (elementwise op|\S+) in .*": lambda e, m: e.fused().count("(") <= 1 + e.fused().count("constant("),
    r"fuse ops that only move .*": lambda e, m: not re.search(ARITHMETIC + r"| (dot|reduce)\(", e.fused()),
    r"fuse elementwise ops .*": lambda e, m: not re.search(r" (dot|reduce|gather|scatter|transpose)\(", e.fused()),
    r"copy values into buffers of their own": lambda e, m: all(a.types == b.types for a, b in e.copies()),
    r"copy an array into another layout.*": lambda e, m: any(a.types != b.types for a, b in e.copies()),
    r"give a transpose the layout that makes it free.*": lambda e, m: e.transposes_for_free(),
    r"(\S+) → bitcast, .*": lambda e, m: (e.before.instrs[e.old].op, e.after.instrs[e.new].op) == (m[1], "bitcast"),
}  # fmt: skip


def false_titles(record, *, run):
    """Counts the rewrites that were checked, and lists those whose title is false."""
    given = values.arguments(record.initial.program) if run else None
    sums = cache(lambda snapshot: values.sums(snapshot.program, given, record.call) if run else {})
    uses = cache(lambda snapshot: ["%" + ref.name for i in snapshot.program.instrs.values() for ref in i.operands])
    checked, false = 0, []
    for step in record.steps:
        for kind in summarize(step).kinds:
            claims = [(check, match) for text, check in CLAIMS.items() if (match := re.fullmatch(text, kind.title))]
            for rewrite in kind.rewrites:
                sides = rewrite.before, rewrite.after
                evidence = Evidence(rewrite, lambda i, s=sides: uses(s[i]), lambda i, s=sides: sums(s[i]))
                # Whatever its title, a simplification must give the value that it replaces.
                is_swap = step.name in ("algsimp", "cse") and rewrite.kind in ("replace", "merge")
                is_true = not is_swap or evidence.equal(evidence.old, evidence.new, 1)
                checked += bool(claims or (is_swap and run))
                if not (is_true and all(check(evidence, match) for check, match in claims)):
                    false.append((step.name, kind.title, describe(rewrite)))
    return checked, false


def false_captions(record, most=None):
    """Lists the captions that name an op which their picture lacks, or whose two sides read the same."""
    false = []
    for step in record.steps:
        whole = comparison.of_step(step)
        for kind in summarize(step).kinds:
            for rewrite in dict.fromkeys((kind.example, *kind.rewrites[:most])):
                sides = comparison.of_rewrite(step, rewrite) if rewrite.origin == "pattern" else whole
                parts = split_change(sides, rewrite, Size(640, 760))
                panels = [panel for part in parts for panel in change_scene(sides, part).panels]
                lines = [line for panel in panels for card in panel.cards for line in card.lines]
                drawn = " ".join(
                    span.text for line in [*lines, *(b.label for p in panels for b in p.boxes)] for span in line
                )
                caption = describe(rewrite)
                named = re.findall(r"(?<![\w.-])(?:\w+\.)?([\w-]+)\(", caption)
                if listed := re.match(r"fused (.*?)(?: and \d+ more)? into", caption):
                    named += listed[1].split(", ")
                pair = re.fullmatch(r"(.*) → (.*)|.* from (.*) to (.*?)(?:, and \d+ others?)?", caption)
                texts = [text for text in pair.groups() if text] if pair else []
                # A broadcast of a constant is written as its value, inside its user's card.
                missing = [
                    op for op in named[:1] + [op for op in named if "broadcast" not in op] if op[:12] not in drawn
                ]
                if missing or len(set(texts)) < len(texts):
                    false.append((step.name, caption, missing))
    return false


MODELS = [models.resnet, models.lstm, models.attention]


@pytest.mark.parametrize("model", MODELS)
def test_titles_are_true_of_every_rewrite_of_a_model(model):
    checked, false = false_titles(
        traced(model)._record, run=model is models.lstm
    )  # Running every module takes seconds.
    assert checked > 100
    assert false == []


@pytest.mark.parametrize("model", MODELS)
def test_captions_describe_their_pictures_in_a_model(model):
    assert false_captions(traced(model)._record, most=3) == []


@pytest.mark.parametrize(
    "path",
    ["mlir_logs/llcompiler_tree_dir", "mlir_logs/llcompiler_9417c27_log.mlir", "hlo_dumps/maxtext_tpu_truncated"],
)
def test_titles_and_captions_are_true_in_the_corpus(corpus, path):
    record = hv.load(corpus / path)._record
    assert false_titles(record, run=False)[1] == []
    assert false_captions(record, most=3) == []


@pytest.mark.parametrize("name", ["conv_fc_mnist", "branching_conv_fc", "single_split", "single_pack"])
def test_titles_and_captions_are_true_of_the_built_in_patterns(corpus, name):
    model = hv.load(corpus / "tflite" / f"{name}.tflite")
    for passes in ("legalize-tfl", "constant-folding"), ("tfl-device-transform",):
        record = model.apply(*passes)._record
        assert false_titles(record, run=False)[1] == false_captions(record) == []


@pytest.mark.parametrize(
    ("function", "name", "title"),
    [
        (lambda x: x / 4, "algsimp", "divide by a constant → multiply by its reciprocal"),
        (lambda x: x - 4, "algsimp", "subtract a constant → add its negative"),
        (lambda x: x / jnp.sqrt(x + 1), "algsimp", "divide by a square root → multiply by rsqrt"),
        (lambda x: (x > 0) * jnp.sin(x), "algsimp", "multiply by a boolean mask → select between the value and 0"),
        (lambda x: (x @ jnp.sin(x)).T, "algsimp", "transpose of a dot → the dot with its operands swapped"),
        (lambda x: jnp.sin(x) - jnp.cos(jnp.sin(x)), "cse", "merge a sine with an identical one"),
        (lambda x: jnp.tanh(jnp.sin(x) + x), "fusion", "fuse elementwise ops into one loop"),
        (jax.nn.relu, "call-inliner", "inline a call of relu"),
    ],
)
def test_a_known_rule_is_named(function, name, title):
    assert title in titles(hv.trace(function, X)[name])


def test_neighbouring_rewrites_are_told_apart():
    def normalize(x):
        return x - jnp.mean(x, -1, keepdims=True), x - jnp.mean(x * x, -1, keepdims=True)

    kind = next(kind for kind in hv.trace(normalize, X)["algsimp"].kinds if "reciprocal" in kind.title)
    assert len(kind.rewrites) == 2


def rewritten(old, new):
    """The title and the caption of a change from one expression to another, each given as lines of HLO."""
    text = "ENTRY e {{\n x = f32[2,2] parameter(0)\n {}\n ROOT out = f32[2,2] tanh({})\n}}"
    before, after = (hv.load(text.format(lines, name)).final for lines, name in (old, new))
    (kind,) = hv.diff(before, after).kinds
    return kind.title, str(kind.example)


def with_constant(op, value):
    constant = f"{op}_c = f32[] constant({value})\n {op}_b = f32[2,2] broadcast({op}_c), dimensions={{}}"
    return f"{constant}\n {op} = f32[2,2] {op}(x, {op}_b)", op


@pytest.mark.parametrize(
    ("old", "new", "title"),
    [
        (with_constant("divide", 4), with_constant("multiply", 0.25),
         "divide by a constant → multiply by its reciprocal"),
        (with_constant("divide", 4), with_constant("multiply", 0.5), "divide(x, c) → multiply(x, c)"),
        (with_constant("multiply", 1), ("", "x"), "remove a multiplication by 1"),
        (with_constant("multiply", 2), ("", "x"), "multiply(x, c) → x"),
        (("t = f32[2,2] transpose(x), dimensions={0,1}", "t"), ("", "x"), "remove a transpose that changes nothing"),
        (("t = f32[2,2] transpose(x), dimensions={1,0}", "t"), ("", "x"), "transpose(x) → x"),
    ],
)  # fmt: skip
def test_a_wrong_rewrite_does_not_get_the_name_of_a_right_one(old, new, title):
    assert rewritten(old, new)[0] == title


def test_numbers_that_differ_do_not_read_the_same():
    caption = rewritten(with_constant("add", 0.99912), with_constant("subtract", 0.99934))[1]
    first, second = re.findall(r"0\.\d+", caption)
    assert first != second


def test_a_comparison_shows_its_direction():
    trace = hv.load(hv.examples.text("leaky_relu")).apply("legalize-tf")
    assert re.search(r"compare\(\S+ > ", str(trace[0].rewrites[0]))


def test_a_numbered_value_does_not_read_as_a_constant():
    trace = hv.load("""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = stablehlo.exponential %x : tensor<4xf32>
      %1 = stablehlo.tanh %x : tensor<4xf32>
      %2 = "tf.Mul"(%0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      return %2 : tensor<4xf32>
    }""")
    assert "tf.Mul(%0, %1)" in str(trace.apply("legalize-tf")[0].rewrites[0])

    @hv.pattern("tf.Mul")
    def wrong(op, b):
        return b.stablehlo.add(*op.operands)

    assert "by add(%0, %1)" in str(trace.apply(wrong).verify())


def test_a_caption_names_all_that_was_made():
    rewrites = hv.load(hv.examples.text("gpu_model")).apply("tfl-device-transform")[0].rewrites
    for rewrite in rewrites:
        made = {node.op for node in rewrite.added} - {"tfl.pseudo_const"}
        assert all(op in str(rewrite).partition("→")[2] for op in made)
    assert str(next(each for each in rewrites if each.name == "split_to_slices")).count("tfl.slice(") == 2


def test_an_edit_is_told_against_the_same_node_and_not_its_namesake():
    text = "ENTRY e {{\n x = f32[2,3] parameter(0)\n {0} = f32[2,3]{2} negate(x)\n ROOT {1} = f32[6] reshape({0})\n}}"
    step = hv.diff(*(hv.load(text.format(*each)).final for each in (("a", "b", "{1,0}"), ("b", "a", "{0,1}"))))
    assert "f32[6]" not in "".join(map(str, step.rewrites))
