import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import need


@pytest.mark.slow
def test_javas_default_client_can_post(request, server):
    need(request, shutil.which("javac"), "A Java development kit is not installed")
    command = "java", Path(__file__).with_name("Post.java"), f"{server.url}/v1/kmeans"
    body = json.dumps({"data": list(range(50_000)), "k": 3})
    answers = subprocess.check_output(command, input=body, text=True, timeout=120).splitlines()
    assert [len(json.loads(answer)["result"]["sizes"]) for answer in answers] == [3, 3]
