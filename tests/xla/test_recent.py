from hlo_viz.formats import hlo
from hlo_viz.xla.recent import recent


def constant(count):
    return hlo.read(f"ENTRY e {{\n ROOT c = s32[{count}] constant({{{', '.join(['1'] * count)}}})\n}}")


def test_many_small_programs_are_kept_and_few_large_ones():
    small, large = [constant(1) for _ in range(100)], [constant(20_000) for _ in range(3)]
    misses = []
    cached = recent(large=2)(misses.append)
    for program in [*small, *large] * 2:
        cached(program)
    assert misses == [*small, *large, *large]
