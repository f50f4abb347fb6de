from pathlib import Path

import pytest
from jaxlib.mlir import ir

from hlo_viz.jaxlib_api import mlir_context


@pytest.fixture(scope="session")
def meaning():
    """What MLIR itself makes of a text, with no names, locations or choice of form."""
    context = mlir_context()
    return lambda text: ir.Module.parse(text, context).operation.get_asm(print_generic_op_form=True)


@pytest.fixture(scope="session")
def forms():
    return (Path(__file__).parents[2] / "data/mlir/forms.mlir").read_text()
