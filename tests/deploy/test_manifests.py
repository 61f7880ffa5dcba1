"""The files for Docker and Kubernetes, as far as they can be checked without either."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kentron.settings import Settings
from tests.conftest import need
from tests.server import free_port

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "kind"), [("single", "StatefulSet"), ("replicas", "Deployment")]
)
def test_the_kubernetes_manifests_build_and_fit_the_image(request, server, folder, kind):
    need(request, shutil.which("kubectl"), "kubectl is not installed")
    built = subprocess.check_output(["kubectl", "kustomize", ROOT / "deploy/kubernetes" / folder])
    specs = {each["kind"]: each["spec"] for each in yaml.safe_load_all(built)}
    pod, labels = specs[kind]["template"]["spec"], specs[kind]["template"]["metadata"]["labels"]
    (container,) = pod["containers"]
    (port,) = container["ports"]
    assert specs["Service"]["selector"] == specs[kind]["selector"]["matchLabels"] == labels
    assert specs["Service"]["ports"][0]["targetPort"] == port["name"]
    assert f"EXPOSE {port['containerPort']}\n" in DOCKERFILE
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert f"VOLUME {container['volumeMounts'][0]['mountPath']}\n" in DOCKERFILE
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert server.http.get(container[probe]["httpGet"]["path"]).status_code == 200
    for variable in container.get("env", []):
        assert variable["name"].removeprefix("KENTRON_").lower() in Settings.model_fields


def test_compose_profiles_have_valid_names_and_one_is_the_default():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for service in services.values():
        for profile in service["profiles"]:
            assert re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]+", profile)
    assert f"COMPOSE_PROFILES={services['kentron']['profiles'][0]}\n" in (ROOT / ".env").read_text()


def test_the_images_health_check_ignores_http_proxy(server):
    _, *arguments = json.loads(re.search(r'CMD (\["python".*)', DOCKERFILE)[1])

    def status(port):
        proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
        environment = os.environ | proxy | {"KENTRON_PORT": str(port)}
        command = sys.executable, *arguments
        return subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    assert (status(server.port), status(free_port())) == (0, 1)
