"""The 38 situations that XLA's own ValueInference is tested on, and those in which its bounds are wrong."""

import pytest

S, D = "static", "dynamic"
SCALARS = "c = s32[] constant(42); p = s32[] parameter(0);"
SIZES = (
    "x = s32[{}] parameter(0); d0 = s32[] get-dimension-size(x), dimensions={{0}};"
    "d1 = s32[] get-dimension-size(x), dimensions={{1}};"
)
PICK = "offset_dims={1}, collapsed_slice_dims={}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}"
QR = """
    a = f32[3,32,32] parameter(0); low = f32[] constant(-inf)
    qr = (f32[3,32,32], f32[3,32]) custom-call(a), custom_call_target="Qr"
    packed = f32[3,32,32] get-tuple-element(qr), index=0; taus = f32[3,32] get-tuple-element(qr), index=1
    q = f32[3,32,32] custom-call(packed, taus), custom_call_target="ProductOfElementaryHouseholderReflectors"
    r = f32[] reduce(q, low), dimensions={0,1,2}, to_apply=maximum_f32
"""
COMPUTATIONS = """
sums { s_a = s32[] parameter(0); s_b = s32[] parameter(1); s_c = s32[] parameter(2); s_d = s32[] parameter(3)
       s_e = s32[] add(s_a, s_c); s_f = s32[] add(s_b, s_d); ROOT s_r = (s32[], s32[]) tuple(s_e, s_f) }
identity { ROOT identity_a = s32[] parameter(0) }
echo { echo_a = s32[] parameter(0); ROOT echo_r = (s32[]) tuple(echo_a) }
at_least { k_a = s32[] parameter(0); k_b = s32[] parameter(1); k_c = s32[] parameter(2); k_d = s32[] parameter(3)
           ROOT k_r = pred[] compare(k_a, k_b), direction=GE }
""" + "".join(
    f"{name} {{ {name}_a = s32[] parameter(0); {name}_c = s32[] constant({value});"
    f"ROOT {name}_r = (s32[]) tuple({name}_c) }}\n"
    for name, value in {"zero": 0, "one": 1, "also_one": 1, "two": 2}.items()
)
COMPUTATIONS += """
inner { in_a = (pred[], s32[]) parameter(0); in_p = pred[] get-tuple-element(in_a), index=0
        in_v = s32[] get-tuple-element(in_a), index=1
        ROOT in_r = (s32[]) conditional(in_p, in_v, in_v), true_computation=zero, false_computation=echo }
outer { out_a = (pred[], s32[]) parameter(0); out_c = s32[] constant(0); ROOT out_r = (s32[]) tuple(out_c) }
"""


def branches(predicate, argument, true, false):
    return (
        f"q = pred[] {predicate}; v = s32[] {argument};"
        f"t = (s32[]) conditional(q, v, v), true_computation={true}, false_computation={false};"
        "r = s32[] get-tuple-element(t), index=0"
    )


def set_bound(operand):
    literal = "( s32[] 32, pred[] false )"
    return f'v = s32[] {operand}; r = s32[] custom-call(v), custom_call_target="SetBound", literal={literal}'


# Each is a program and the value of its last instruction, with None where that is unknown.
VALUES = {
    "a scalar constant": ("r = s32[] constant(42)", 42),
    "an iota": ("r = s32[2] iota(), iota_dimension=0", [0, 1]),
    "a tuple": (SCALARS + "r = (s32[], s32[]) tuple(c, p)", (42, None)),
    "a tuple taken apart and rebuilt": (
        SCALARS + "t = (s32[], s32[]) tuple(c, p); a = s32[] get-tuple-element(t), index=0;"
        "b = s32[] get-tuple-element(t), index=1; r = (s32[], s32[]) tuple(a, b)",
        (42, None),
    ),
    "a parameter in both predicate and choice": (
        SCALARS + "e = pred[] compare(c, p), direction=EQ; r = s32[] select(e, p, c)",
        None,
    ),
    "a sum in both predicate and choice": (
        "c = s32[] constant(42); z = s32[] constant(0); p = s32[2] parameter(0);"
        "s = s32[] reduce(p, z), dimensions={0}, to_apply=add_s32;"
        "e = pred[] compare(c, s), direction=EQ; r = s32[] select(e, s, c)",
        None,
    ),
    "a reduce of two inputs, row by row": (
        "c = s32[1,2] constant({{0,0}}); p = s32[1,2] parameter(0); z = s32[] constant(0);"
        "x = s32[2,2] concatenate(c, p), dimensions={0};"
        "t = (s32[2], s32[2]) reduce(x, x, z, z), dimensions={1}, to_apply=sums;"
        "r = s32[2] get-tuple-element(t), index=0",
        [0, None],
    ),
    # XLA leaves the second element unknown, though both choices agree.
    "a select on a partly known predicate": (
        "t = pred[1] constant({true}); p = pred[1] parameter(0); q = pred[2] concatenate(t, p), dimensions={0};"
        "v = pred[2] constant({true, true}); r = pred[2] select(q, v, v)",
        [True, True],
    ),
    "scalars joined and sliced apart": (
        SCALARS + "c1 = s32[1] reshape(c); p1 = s32[1] reshape(p); j = s32[2] concatenate(c1, p1), dimensions={0};"
        "a = s32[1] slice(j), slice={[0:1]}; b = s32[1] slice(j), slice={[1:2]};"
        "a0 = s32[] reshape(a); b0 = s32[] reshape(b); r = (s32[], s32[]) tuple(a0, b0)",
        (42, None),
    ),
    "a parameter": ("r = s32[] parameter(0)", None),
    "unary ops": (SCALARS + "a = s32[] negate(c); b = s32[] negate(p); r = (s32[], s32[]) tuple(a, b)", (-42, None)),
    "a parameter with a token": ("r = (token[], s32[]) parameter(0)", (None, None)),
    "binary ops": (SCALARS + "a = s32[] add(c, c); b = s32[] add(p, c); r = (s32[], s32[]) tuple(a, b)", (84, None)),
    "the sizes of a bounded shape": (SIZES.format("<=2,3") + "r = (s32[], s32[]) tuple(d0, d1)", (None, 3)),
    "an unknown custom call": (
        'p = f32[2] parameter(0); r = f32[2] custom-call(p), custom_call_target="mystery"',
        [None, None],
    ),
    "a QR decomposition": (QR, None),
    "a dynamic slice of constants": (
        "c = s32[4] constant({0,1,2,3}); i = s32[] constant(1);r = s32[1] dynamic-slice(c, i), dynamic_slice_sizes={1}",
        [1],
    ),
    "a gather at a difference of parameters": (
        "a = s32[2] parameter(0); b = s32[2] parameter(1); i = s32[2] subtract(a, b);"
        f"r = s32[2,1] gather(a, i), {PICK}",
        [[None], [None]],
    ),
    "a gather of constants": (
        f"a = s32[2] constant({{1,2}}); i = s32[2] constant({{1,2}}); r = s32[2,1] gather(a, i), {PICK}",
        [[2], [2]],
    ),
    "a gather at a difference of constants": (
        "a = s32[2] constant({1,2}); b = s32[2] constant({1,2}); i = s32[2] subtract(a, b);"
        f"r = s32[2,1] gather(a, i), {PICK}",
        [[1], [1]],
    ),
    "a pad with a parameter": (SCALARS + "v = s32[2] constant({1,2}); r = s32[3] pad(v, p), padding=0_1", [1, 2, None]),
    "branches that agree": (branches("parameter(0)", "constant(0)", "one", "also_one"), 1),
    "a call": ("c = s32[] constant(3); r = s32[] call(c), to_apply=identity", 3),
    "branches that differ": (branches("parameter(0)", "constant(0)", "one", "two"), None),
    "a true predicate": (branches("constant(true)", "constant(0)", "zero", "echo"), 0),
    "a false predicate": (branches("constant(false)", "parameter(0)", "zero", "echo"), None),
    "an argument passed down through two conditionals": (
        "q = pred[] parameter(0); z = s32[] constant(0); a = (pred[], s32[]) tuple(q, z);"
        "t = (s32[]) conditional(q, a, a), true_computation=outer, false_computation=inner;"
        "r = s32[] get-tuple-element(t), index=0",
        0,
    ),
    "a constant asserted to be static": (set_bound("constant(32)"), 32),
    "a parameter asserted to be static": (set_bound("parameter(0)"), 32),
}

CANCELLING = (
    "gap = s32[] subtract(d1, {0}); both = s32[] add(d1, d0); a = s32[] add(gap, d0); b = s32[] add(gap, both);"
    "r = (s32[], s32[]) tuple(a, b)"
)
UPPER_BOUNDS = {
    "a QR decomposition": (QR, None),
    "the sizes of a bounded shape": (SIZES.format("<=2,3") + "r = (s32[], s32[]) tuple(d0, d1)", (2, 3)),
    "a difference of sizes": (SIZES.format("<=2,3") + "r = s32[] subtract(d1, d0)", 3),
    "a quotient of sizes": (SIZES.format("<=2,3") + "r = s32[] divide(d1, d0)", 3),
    "a size that cancels": (SIZES.format("<=2,<=3") + CANCELLING.format("d0"), (3, 6)),
    "a size that cancels after being moved about": (
        SIZES.format("<=2,<=3") + "row = s32[1,10] broadcast(d0), dimensions={}; same = s32[1,10] convert(row);"
        "cell = s32[1,1] slice(same), slice={[0:1], [0:1]}; moved = s32[] reshape(cell);" + CANCELLING.format("moved"),
        (3, 6),
    ),
    "a size that cancels its second reading": (
        SIZES.format("<=2,<=3") + "again = s32[] get-dimension-size(x), dimensions={0};" + CANCELLING.format("again"),
        (3, 6),
    ),
    # XLA leaves this unknown, though no divisor makes a quotient larger.
    "a size over a parameter": (SIZES.format("<=2,3") + "p = s32[] parameter(1); r = s32[] divide(d0, p)", 2),
    "the payload of a sort": (
        "k = s32[17] parameter(0); i = s32[17] iota(), iota_dimension=0;"
        "t = (s32[17], s32[17]) sort(k, i), dimensions={0}, to_apply=at_least;"
        "r = s32[17] get-tuple-element(t), index=1",
        [16] * 17,
    ),
}


def plain(nest):
    return tuple(map(plain, nest)) if isinstance(nest, tuple) else nest.tolist()


def test_every_situation_is_listed():
    assert len(VALUES) + len(UPPER_BOUNDS) == 38


@pytest.mark.parametrize("case", VALUES)
def test_value(facts_of, case):
    entry, expected = VALUES[case]
    assert plain(facts_of(entry, COMPUTATIONS)["r"].value) == expected


@pytest.mark.parametrize("case", UPPER_BOUNDS)
def test_upper_bound(facts_of, case):
    entry, expected = UPPER_BOUNDS[case]
    assert plain(facts_of(entry, COMPUTATIONS)["r"].upper) == expected


def test_nothing_is_known_along_a_chain_of_custom_calls(facts_of, compiles):
    facts = facts_of(QR)
    assert {facts[name].status for name in ("qr", "packed", "taus", "q", "r")} == {D}
    assert facts["r"].lower.mask.all() and all(leaf.mask.all() for leaf in facts["qr"].value)
    assert facts["low"].status == S
    assert not compiles


# n and m are each 0 to 4. Each program comes with the lowest and highest value that it can take.
SMALL = SIZES.format("<=4,<=4") + "n = s32[] copy(d0); m = s32[] copy(d1); p = s32[] parameter(1);"
TRAPS = {
    "a negative factor": ("k = s32[] constant(-2); r = s32[] multiply(n, k)", -8, 0),
    "two negative factors": ("a = s32[] negate(n); b = s32[] negate(m); r = s32[] multiply(a, b)", 0, 16),
    "abs across zero": ("k = s32[] constant(2); a = s32[] subtract(n, k); r = s32[] abs(a)", 0, 2),
    "a negative divisor": ("k = s32[] constant(-1); r = s32[] divide(n, k)", -4, 0),
    "a negative numerator": (
        "k = s32[] constant(-8); u = s32[] constant(1); a = s32[] add(n, u); r = s32[] divide(k, a)",
        -8,
        -1,
    ),
    "a remainder": ("k = s32[] constant(4); r = s32[] remainder(n, k)", 0, 3),
    "a comparison": ("k = s32[] constant(2); a = pred[] compare(n, k), direction=LT; r = s32[] convert(a)", 0, 1),
    "a mask": ("k = s32[] constant(3); r = s32[] and(n, k)", 0, 3),
    "a complement": ("r = s32[] not(n)", -5, -1),
    "leading zeros": ("r = s32[] count-leading-zeros(n)", 29, 32),
    "a shift by a range": ("k = s32[] constant(16); r = s32[] shift-right-logical(k, n)", 1, 16),
    "a dynamic slice": (
        "v = s32[5] constant({9,1,1,1,1}); a = s32[1] dynamic-slice(v, n), dynamic_slice_sizes={1};"
        "r = s32[] reshape(a)",
        1,
        9,
    ),
    "a narrowing convert": ("k = s32[] constant(50); a = s32[] multiply(n, k); r = s8[] convert(a)", None, None),
    "an overflow": ("k = s32[] constant(2147483645); r = s32[] add(n, k)", None, None),
    "a resized parameter": (
        "v = s32[4] broadcast(p), dimensions={}; r = s32[<=4] set-dimension-size(v, n), dimensions={0}",
        [None] * 4,
        [None] * 4,
    ),
    "an asserted bound": ('r = s32[] custom-call(p), custom_call_target="SetBound", literal=s32[] 32', None, 32),
    "a sharding": ('k = s32[] constant(-5); r = s32[] custom-call(k), custom_call_target="Sharding"', -5, -5),
    "the payload of a sort": (
        "k = s32[3] parameter(2); i = s32[3] iota(), iota_dimension=0;"
        "t = (s32[3], s32[3]) sort(k, i), dimensions={0}, to_apply=at_least; r = s32[3] get-tuple-element(t), index=1",
        [0] * 3,
        [2] * 3,
    ),
    "a branch index out of range": (
        "i = s32[] constant(-3); t = (s32[]) conditional(i, n, n, n), branch_computations={zero, one, two};"
        "r = s32[] get-tuple-element(t), index=0",
        2,
        2,
    ),
    "bounds through a call": ("r = s32[] call(n), to_apply=identity", 0, 4),
}


@pytest.mark.parametrize("case", TRAPS)
def test_bounds_are_the_true_range(facts_of, case):
    entry, lowest, highest = TRAPS[case]
    fact = facts_of(SMALL + entry, COMPUTATIONS)["r"]
    assert (fact.lower.tolist(), fact.upper.tolist()) == (lowest, highest)


@pytest.mark.parametrize(
    ("entry", "lowest", "highest"),
    [
        ("u = f32[] constant(1); a = f32[] add(f, u); r = f32[] rsqrt(a)", 5**-0.5, 1),
        ("h = f32[] constant(0.5); r = f32[] power(h, f)", 1 / 16, 1),
    ],
)
def test_a_decreasing_function_swaps_its_bounds(facts_of, entry, lowest, highest):
    fact = facts_of(SMALL + "f = f32[] convert(n);" + entry)["r"]
    assert lowest - 1e-4 < fact.lower <= lowest and highest <= fact.upper < highest + 1e-4


@pytest.mark.parametrize(("op", "truth"), [("or(n, m)", range(8)), ("xor(n, m)", range(8)), ("popcnt(n)", range(3))])
def test_bitwise_bounds_hold_every_result(facts_of, op, truth):
    fact = facts_of(SMALL + f"r = s32[] {op}")["r"]
    assert fact.lower <= min(truth) and fact.upper >= max(truth)


def test_floats_do_not_cancel(facts_of):
    facts = facts_of("a = f32[] parameter(0); b = f32[] constant(1); d = f32[] subtract(b, a); r = f32[] add(a, d)")
    assert facts["r"].status == D


def test_an_integer_cancels_to_a_known_value(facts_of):
    assert facts_of(SCALARS + "d = s32[] subtract(c, p); r = s32[] add(p, d)")["r"].value == 42
