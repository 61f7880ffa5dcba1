"""`kentron-client`: what it holds, and how it works without the rest."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kentron import Client, KentronError

ROOT = Path(__file__).parents[2]
LIGHT, FULL = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT / "client", ROOT)
)
USE = """
import asyncio, sys
import kentron
from kentron import *

rows = [[0, 0], [0, 1], [9, 9]]
with Client(sys.argv[1]) as client:
    assert client.kmeans(rows, k=2).labels.tolist() == [0, 0, 1]
assert asyncio.run(AsyncClient(sys.argv[1]).kmeans(rows, k=2)).k == 2
try:
    kentron.kmeans
except AttributeError as error:
    print(error)
"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_its_files_import_only_each_other_and_its_dependencies():
    package, shared = ROOT / "service/kentron", ["client", "schemas", "errors"]
    files = [package / "errors.py", *package.glob("client/*.py"), *package.glob("schemas/*.py")]
    names = {re.match(r"(kentron\.)?\w+", module)[0] for file in files for module in imported(file)}
    names -= {*sys.stdlib_module_names, *(f"kentron.{name}" for name in shared), "pydantic_core"}
    names -= {"polars", "scipy"}  # only for data that a caller made with them, or with pandas
    assert names == {re.match(r"\w+", each)[0] for each in LIGHT["dependencies"]}


def test_it_is_released_with_kentron():
    for field in ("version", "license", "requires-python"):
        assert LIGHT[field] == FULL[field]


@pytest.fixture
def frame(random):
    numbers = random.integers(3, size=40)
    columns = {
        "x": np.where(numbers, random.normal(size=40), np.nan),
        "count": pd.array([None, *numbers[1:] ** 2], "Int64"),
        "flag": numbers > 1,
        "plan": pd.Categorical.from_codes(numbers - 1, ["basic", "18-25"]),
        "band": pd.cut(numbers, 2),
        "note": [["a", None, "é"][each] for each in numbers],
        "day": pd.to_datetime(numbers * 40, unit="D", utc=True),
        "born": [date(1990 + each, 1, 2) for each in numbers],
        "spell": pd.to_timedelta(numbers, unit="min"),
        "price": [Decimal(int(each)) / 4 for each in numbers],
        "vector": list(random.normal(size=(40, 2))),
    }
    return pd.DataFrame(columns, index=[f"row {each}" for each in range(40)])


def test_pandas_gives_the_same_answer_without_polars(server, frame, monkeypatch):
    every = [*frame.columns.drop("vector"), "vector_0", "vector_1"]

    def answers():
        cases = (
            (frame, None),
            (frame, every),
            (frame["x"], None),
            (pd.DataFrame(np.eye(3, 2)), None),
        )
        return [client.preprocess(data, columns=names).model_dump() for data, names in cases]

    with Client(server.url) as client:
        expected = answers()
        client.models.put("framed", fit := client.kmeans(frame, k=3, columns=every))
        monkeypatch.setitem(sys.modules, "polars", None)
        np.testing.assert_equal(answers(), expected)
        assert (client.models.assign("framed", frame).labels == fit.labels).all()
        client.models.delete("framed")


@pytest.mark.parametrize("levels", [[1, 2], ["$1", "-2.5%"], [True, False]])
def test_categories_are_never_measured_for_want_of_polars(server, monkeypatch, levels):
    frame = pd.DataFrame({"plan": pd.Categorical(levels * 2)})
    with Client(server.url) as client:
        client.models.put("plans", fit := client.kmeans(frame, k=2, columns=["plan"]))
        monkeypatch.setitem(sys.modules, "polars", None)
        with pytest.raises(KentronError, match="categories of 'plan'"):
            client.kmeans(frame, k=2)
        advised = client.kmeans(frame.astype(object), k=2, types={"plan": "nominal"})
        assert (advised.labels == fit.labels).all()
        assert (client.models.assign("plans", frame).labels == fit.labels).all()
        client.models.delete("plans")


@pytest.mark.slow
def test_it_installs_from_its_sdist_and_is_small(server, tmp_path):
    """It needs a package index."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, cwd=tmp_path):
        return subprocess.check_output(command, cwd=cwd, env=environment, text=True)

    def install(folder, wanted):
        python = tmp_path / folder / "bin/python"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        run(sys.executable, "-m", "pip", "--python", python, "install", wanted)
        return python

    builder = install("builder", "hatchling")
    run(builder, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT / "client")
    user = install("user", *tmp_path.glob("*.tar.gz"))
    assert "only `kentron-client` is installed" in run(user, "-c", USE, server.url)
    assert sum(file.stat().st_size for file in (tmp_path / "user/lib").rglob("*")) < 100e6
