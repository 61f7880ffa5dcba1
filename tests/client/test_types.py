"""A user's type checker sees the clients' options and results."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import need


@pytest.mark.slow
def test_both_clients_are_typed(request):
    need(request, find_spec("mypy"), "mypy is not installed: run `make lint` first")
    command = [sys.executable, "-m", "mypy", "tests/client/typed_use.py"]
    root = Path(__file__).parents[2]
    checked = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout
