import subprocess
import sys
from pathlib import Path


def test_generated_requests_get_no_500_and_answers_match_their_schemas(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,"
    checks += "content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        f"--checks={checks}",
    ]
    command += [
        "--seed=1",
        "--max-examples=12",
        "--phases=examples,fuzzing",
        "--header=Prefer: wait",
        "--suppress-health-check=all",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-6000:]
