import os

import pytest

from tests.widget import jupyterlab


@pytest.fixture(scope="session")
def browser():
    if jupyterlab.BROWSER is None:
        assert not os.environ.get("CI"), "CI must drive a real browser"
        pytest.skip("no Chromium on PATH")
    with jupyterlab.browser() as launched:
        yield launched
