"""Writes a fault as a Python file that needs only jax and numpy."""

from __future__ import annotations

import os
import platform as host
import shlex
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.interpreter.precision import distance, magnitude
from hlo_viz.ir.call import Flat
from hlo_viz.ir.records import CODEGEN, EXPORT, Progress
from hlo_viz.ir.types import Tensor
from hlo_viz.ops.attributes import call_target
from hlo_viz.shrink import quoting, standalone
from hlo_viz.shrink.fault import Fault
from hlo_viz.shrink.made_up import Reproduction, reproduction
from hlo_viz.shrink.standalone import ScriptModule
from hlo_viz.xla.capture.pipeline import flags_of
from hlo_viz.xla.devices import devices_of
from hlo_viz.xla.dispatch import platform_name
from hlo_viz.xla.prepare import refusals

_ELEMENTS_COMPARED = 4
_MOST_BYTES = 1 << 26
_STAGES = {CODEGEN: "XLA's code generation", EXPORT: "The export from StableHLO to HLO"}

_COMPILE = """\
def build(module, options):
    backend = get_backend({platform!r})
    options = get_compile_options(1, 1, env_options_overrides=options)
    return backend.compile_and_load(module, backend.local_devices()[:1], options)"""

_RUN = """\
def run(module, options):
    executable = build(module, options)
    with jax.enable_x64(True):
        buffers = [jax.device_put(np.array(x), executable.local_devices()[0]) for x in ARGUMENTS]
        return [np.asarray(result) for result in executable.execute(buffers)]


def has_option(name, value):
    try:
        return bool(build("func.func @main() { return }", {name: value}))
    except jax.errors.JaxRuntimeError:  # Another version of XLA may lack it.
        return False"""

_UNPACK = """\
def unpack(dtype, shape, text):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).reshape(shape)"""

_COMPARE_ELEMENTS = """\
expected, actual = expected[{output}], actual[{output}]
print("Output {output}, {first}:", expected, sep="\\n")
print("Output {output}, {second}:", actual, sep="\\n")
# {comment}
{table}
wrong = [
    i for i in {name}
    if {differs}
]
for i in wrong:
    print(f"At index {{i}}: expected {{expected[i]!s}}, got {{actual[i]!s}}")
print("The results differ." if wrong else "The results agree.")
sys.exit(1 if wrong else 0)"""

_COMPARE_TYPES = """\
print("Outputs, {first}:", expected, sep="\\n")
print("Outputs, {second}:", actual, sep="\\n")
wrong = [(x.dtype, x.shape) for x in expected] != [(x.dtype, x.shape) for x in actual]
print("The types of the results differ." if wrong else "The types of the results agree.")
sys.exit(1 if wrong else 0)"""

_IN_A_CHILD = """\
if sys.argv[1:] == ["--compile"]:
    build(MODULE, OPTIONS)
else:
    status = subprocess.run([sys.executable, __file__, "--compile"]).returncode
    print(f"The compile failed with status {status}." if status else "The compile succeeded.")
    sys.exit(1 if status else 0)"""


@dataclass(frozen=True)
class _Elements:
    """What a script compares."""

    output: int
    limits: dict[tuple[int, ...], float]
    """For each element, the largest difference that counts as agreement. At 0, its bits must be equal."""

    def agree(self, first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
        a, b = first[self.output], second[self.output]
        if not all(self.limits.values()):
            return all(a[i].tobytes() == b[i].tobytes() for i in self.limits)
        return all(distance(a[i], b[i]) <= limit for i, limit in self.limits.items())


def script(fault: Fault, progress: Progress | None = None) -> str:
    """The script's text. Its modules have been run here in the way that the script runs them, and showed the fault."""
    fault.require_rerun()
    if fault.is_failure and (call := fault.verdict.record.call) and call.target:
        raise HloVizError(
            f"a script compiles for the machine that it runs on, and this compile was for the {call.target.name}. "
            "For a bug report, use the text of report.shrink().trace.initial"
        )
    for start in fault.starts:
        specimen = fault.specimen(start)
        is_sharded = devices_of(specimen.program).count > 1
        try:
            refusals.refuse_missing_host(specimen.program, has_callbacks=False)
        except HloVizError as error:
            raise HloVizError(
                "the module has a Python callback, an infeed or an outfeed, which a script cannot hold. "
                "Call .shrink() first, which may cut it away"
            ) from error
        if found := reproduction(fault, specimen.on_one_device() if is_sharded else specimen, progress):
            return _written(Fault(found.verdict), found)
        if is_sharded:
            raise HloVizError(f"the fault in {fault.name} needs several devices, and a script runs on one")
    if fault.compilation and not fault.is_failure:
        record = fault.rerun(specimen)
        if record and fault.verdict_on(record, specimen.arguments, every=True):
            raise HloVizError(
                f"a later pass undoes what {fault.name} changed, so the executable gives the right result, "
                "and a script has nothing to show"
            )
    raise fault.not_reproduced()


def _written(fault: Fault, found: Reproduction) -> str:
    record = fault.verdict.record
    # For a device that is not here, the script runs the programs before and after the passes, as for a pattern.
    compilation = None if record.call and record.call.target else fault.compilation
    backend = platform_name(record.call.platform if record.call else None)
    flags = flags_of(compilation) if compilation else ()
    options = {key: quoting.without_home(v) if isinstance(v, str) else v for key, v in flags}
    program = compilation.start.program if compilation else record.initial.program
    if fault.is_failure:
        module = _failing(fault, list(standalone.as_compiled(program, backend, options)))
        constants = {"MODULE": _quoted(module), "OPTIONS": quoting.dictionary(options)}
        return _file(fault, found, module, constants, [_IN_A_CHILD])
    arguments = Flat(argument.value for argument in found.arguments)
    if sum(argument.value.nbytes for argument in found.arguments if not argument.recipe) > _MOST_BYTES:
        raise HloVizError("only your own data shows the fault, and it is too large for a script. Call .shrink() first")
    before, after = fault.outputs_at_ends(record, arguments)
    elements = _elements_to_compare(fault, before, after)
    reference = _first_matching(before, standalone.as_written(program, backend, arguments), arguments, elements, fault)
    if compilation:
        modules = standalone.as_compiled(program, backend, options)
    else:
        modules = standalone.as_written(record.final.program, backend, arguments)
    module = _first_matching(after, modules, arguments, elements, fault)
    if elements and elements.agree(reference.run(arguments), module.run(arguments)):
        raise _does_not_stand_alone(fault)
    listed = "".join(f"    {argument.code},\n" for argument in found.arguments)
    if compilation:
        labels, expected, actual = ("as written", "as compiled"), "MODULE", "MODULE, OPTIONS"
        constants = {"MODULE": _quoted(module)}
        if reference.text != module.text:
            expected = "AS_WRITTEN"
            constants["# The same module, in a form that XLA cannot rewrite.\nAS_WRITTEN"] = _quoted(reference)
    else:
        labels, expected, actual = ("before", "after"), "BEFORE", "AFTER, unoptimized"
        constants = {"BEFORE": _quoted(reference), "AFTER": _quoted(module)}
    constants["ARGUMENTS"] = f"[\n{listed}]"
    constants |= {"OPTIONS": quoting.dictionary(options)} if compilation else {}
    constants["# With these, XLA runs each op as it is written.\nUNOPTIMIZED"] = quoting.dictionary(reference.options)
    ending = (
        "unoptimized = {name: value for name, value in UNOPTIMIZED.items() if has_option(name, value)}\n"
        f"expected, actual = run({expected}, unoptimized), run({actual})\n{_comparison(elements, labels)}"
    )
    return _file(fault, found, module, constants, [_RUN, ending])


def _failing(fault: Fault, modules: Sequence[ScriptModule]) -> ScriptModule:
    for module in modules:
        if (failure := module.failure()) and failure.name == fault.name:
            return module
    raise _does_not_stand_alone(fault)


def _first_matching(
    wanted: Sequence[np.ndarray],
    modules: Iterable[ScriptModule],
    arguments: Flat,
    elements: _Elements | None,
    fault: Fault,
) -> ScriptModule:
    """The first of the modules that computes what verification saw."""
    cause = None
    for module in modules:
        try:
            if elements is None or elements.agree(wanted, module.run(arguments)):
                return module
        except HloVizError as error:
            cause = error
    raise _does_not_stand_alone(fault, cause)


def _does_not_stand_alone(fault: Fault, cause: HloVizError | None = None) -> HloVizError:
    why = cause or "compiled from its text with XLA's flags alone, the module does not have the fault"
    return HloVizError(f"a script with only jax and numpy cannot show what {fault.name} did: {why}")


def _elements_to_compare(fault: Fault, before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> _Elements | None:
    """The mismatched elements that differ most. None if it is the outputs' types that differ.

    Each may be off by half of its difference. That is far more than rounding, so the script passes once the compiler is
    fixed.
    """
    if list(map(Tensor.of, before)) != list(map(Tensor.of, after)):
        return None
    mismatch = fault.verdict.mismatch
    assert mismatch is not None
    old, new = before[mismatch.output], after[mismatch.output]
    apart = np.where(mismatch.mask, distance(old, new), -1)
    worst = np.argsort(-apart, axis=None, kind="stable")[:_ELEMENTS_COMPARED]
    indices = [tuple(map(int, np.unravel_index(n, old.shape))) for n in worst if apart.flat[n] >= apart.max() / 2]
    if Tensor.of(old).kind not in ("float", "complex") or apart.max() <= 0:
        return _Elements(mismatch.output, dict.fromkeys(indices, 0.0))
    # Where one side is not finite there is no difference to halve, and any value near the right one will do.
    limits = np.where(np.isfinite(apart), apart, np.maximum(magnitude(old), 1)) / 2
    return _Elements(mismatch.output, {index: float(f"{limits[index]:.2g}") for index in indices})


def _comparison(elements: _Elements | None, labels: tuple[str, str]) -> str:
    names = dict(zip(("first", "second"), labels))
    if elements is None:
        return _COMPARE_TYPES.format(**names)
    if all(elements.limits.values()):
        name, table = "LIMITS", repr(elements.limits)
        comment = "The elements that differed most. Each may be off by half of what was seen, which allows rounding."
        differs = "not np.isclose(actual.item(i), expected.item(i), rtol=0, atol=LIMITS[i], equal_nan=True)"
    else:
        name, table = "ELEMENTS", repr(list(elements.limits))
        comment, differs = (
            "Elements that differed. Their bits must be equal.",
            "actual[i].tobytes() != expected[i].tobytes()",
        )
    return _COMPARE_ELEMENTS.format(
        output=elements.output, comment=comment, table=f"{name} = {table}", name=name, differs=differs, **names
    )


def _quoted(module: ScriptModule) -> str:
    return quoting.block("\n" + module.text)


def _file(
    fault: Fault, found: Reproduction, module: ScriptModule, constants: dict[str, str], code: Sequence[str]
) -> str:
    flags = _xla_flags()
    unpacks = any(argument.code.startswith("unpack(") for argument in found.arguments)
    modules = {"base64": unpacks, "os": flags, "subprocess": fault.is_failure, "sys": True, "zlib": unpacks}
    imports = [] if fault.is_failure else ["import jax", "import numpy as np"]
    imports.append("from jax.extend.backend import get_backend, get_compile_options")
    if any(call_target(instr).startswith("lapack_") for instr in module.program.instrs.values()):
        imports.append("from jaxlib.cpu import _lapack\n\n_lapack.initialize()")
    parts = [
        _docstring(fault, module, flags),
        _privacy_note(found),
        "\n".join(f"import {name}" for name, is_needed in modules.items() if is_needed),
        flags and f'os.environ["XLA_FLAGS"] = {flags + " "!r} + os.environ.get("XLA_FLAGS", "")',
        "\n".join(imports),
        f"\n{_UNPACK}\n" if unpacks else "",
        *(f"{name} = {value}" for name, value in constants.items()),
        *(f"\n{each}" for each in (_COMPILE.format(platform=module.platform), *code)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _docstring(fault: Fault, module: ScriptModule, flags: str) -> str:
    stage = _STAGES.get(fault.name) or (f"XLA's pass {fault.name}" if fault.is_xlas else f"The rewrite {fault.name}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "jaxlib", "numpy"))
    failure = fault.verdict.record.failure if fault.is_failure else None
    outcome = (
        "the compile fails, and with 0 once it succeeds"
        if failure
        else "the results differ, and with 0 once they agree"
    )
    paragraphs = [
        f"{stage} {'fails on' if failure else 'changes the result of'} the module below.",
        failure.message.partition("\n")[0] if failure else fault.verdict.sentence,
        f"This script exits with 1 while {outcome}.",
    ]
    device = standalone.device_kind(module.platform)
    facts = (
        f"Versions:  {versions}, Python {host.python_version()}\n"
        f"Backend:   {module.platform} ({device}), on {host.system()} {host.machine()}\n"
        f"XLA_FLAGS: {flags or 'none'}\n"
    )
    wrapped = (textwrap.fill(quoting.without_home(each), quoting.WIDTH, break_on_hyphens=False) for each in paragraphs)
    # Python reads an encoding from a comment in the first two lines, so the user's text must put no # there.
    headline, *others = wrapped
    return quoting.block("\n\n".join([headline.replace("#", ""), *others, facts]))


def _privacy_note(found: Reproduction) -> str:
    own = [str(index) for index, argument in enumerate(found.arguments) if not argument.recipe]
    places = [f"ARGUMENTS at {', '.join(own)}"] * bool(own) + ["the module's constants"] * found.has_own_constants
    note = f"No made-up data showed the fault, so this file holds real data: {' and '.join(places)}."
    note += " Check it before you share it."
    return textwrap.fill(note, quoting.WIDTH, initial_indent="# ", subsequent_indent="# ") if places else ""


def _xla_flags() -> str:
    """The user's flags, without those that only ask for dumps."""
    given = os.environ.get("XLA_FLAGS", "")
    with suppress(ValueError):
        given = " ".join(flag for flag in shlex.split(given, posix=False) if not flag.startswith("--xla_dump"))
    return quoting.without_home(given)
