"""The examples in the README, the docs and examples/ run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kentron.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
EXAMPLES = [
    *(
        pytest.param(language, code, id=f"{page.name}, {language}")
        for page in PAGES
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
    ),
    *(
        pytest.param("python", script.read_text(), id=script.name)
        for script in sorted((ROOT / "examples").glob("*.py"))
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(server, tmp_path, language, code):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if "KENTRON_URL" in code:
        environment["KENTRON_URL"] = server.url
    code = code.replace("localhost:8000", f"localhost:{server.port}")
    run = subprocess.run(
        [*RUNNERS[language], code],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-2000:]


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_setting_is_documented():
    text = (ROOT / "docs/deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"KENTRON_{name.upper()}" not in text] == []
