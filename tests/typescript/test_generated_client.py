"""The committed contract suits the tools that other services feed it to."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import need

HERE = Path(__file__).parent
CONTRACT = HERE.parents[1] / "openapi/openapi.json"
OFFLINE = {"REDOCLY_TELEMETRY": "off", "REDOCLY_SUPPRESS_UPDATE_NOTICE": "true"}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def node(request, tmp_path_factory):
    """Runs a command in a folder that has this one's files, and the packages that they need."""
    need(request, shutil.which("npm"), "Node.js is not installed")
    folder = shutil.copytree(HERE, tmp_path_factory.mktemp("node"), dirs_exist_ok=True)

    def run(*command):
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | OFFLINE,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
        return done.stdout

    run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund")
    return run


def test_redocly_finds_no_error(node):
    report = json.loads(node("npx", "redocly", "lint", "--format=json", CONTRACT))
    assert report["totals"]["errors"] == 0


def test_a_generated_client_type_checks_and_runs_jobs(node, server):
    node("npx", "openapi-typescript", CONTRACT, "--output", "kentron.d.ts")
    node("npx", "tsc", "--noEmit", "--strict", "--module", "nodenext", "run_job.ts")
    assert json.loads(node("node", "run_job.ts", server.url)) == [0.5, ["x", "y"], 422]
