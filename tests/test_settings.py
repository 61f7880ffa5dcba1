"""Settings that come from the platform: its control groups, and the variables that it injects."""

import math

import pytest
from pydantic import ValidationError

from kentron import cgroups
from kentron.settings import PEAK_MEMORY_SHARE, Settings, explain_settings

V2_MOUNT = "30 20 0:26 / {0} rw shared:4 - cgroup2 cgroup2 rw"
V1_MOUNTS = """31 20 0:27 {root} {{0}}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
32 20 0:28 {root} {{0}}/memory rw - cgroup cgroup rw,memory"""
PLATFORMS = {
    "systemd, with limits at several levels": (
        "0::/team.slice/kentron.service",
        V2_MOUNT,
        {
            "team.slice/memory.max": "1000",
            "team.slice/cpu.max": "max 100000",
            "team.slice/kentron.service/memory.max": "max",
            "team.slice/kentron.service/memory.high": "2000",
            "team.slice/kentron.service/cpu.max": "150000 100000",
            "other.slice/memory.max": "1",
        },
    ),
    "a container with its own namespace": (
        "0::/",
        V2_MOUNT,
        {"memory.max": "1000", "cpu.max": "150000 100000"},
    ),
    "version 1 on a host": (
        "4:memory:/a/b\n2:cpu,cpuacct:/c\n0::/",
        V1_MOUNTS.format(root="/"),
        {
            "memory/a/memory.limit_in_bytes": "1000",
            "memory/a/b/memory.limit_in_bytes": "9223372036854771712",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/c/cpu.cfs_quota_us": "150000",
            "cpu,cpuacct/c/cpu.cfs_period_us": "100000",
        },
    ),
    "version 1 in a container": (
        "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f",
        V1_MOUNTS.format(root="/docker/1f"),
        {
            "memory/memory.limit_in_bytes": "1000",
            "cpu,cpuacct/cpu.cfs_quota_us": "150000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_lowest_limit_of_the_own_group_and_its_ancestors_applies(tmp_path, platform):
    groups, mounts, files = PLATFORMS[platform]
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "mountinfo").write_text(mounts.format(tmp_path / "fs"))
    for name, content in files.items():
        (path := tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    assert (cgroups.memory_limit(tmp_path), cgroups.core_limit(tmp_path)) == (1000, 1.5)


def test_a_system_without_control_groups_has_no_limit(tmp_path):
    assert cgroups.memory_limit(tmp_path) == cgroups.core_limit(tmp_path) == math.inf


@pytest.mark.parametrize(("container", "workers"), [(1.2e9, 1), (2.5e9, 2), (4e9, 4)])
def test_the_defaults_fit_the_container(monkeypatch, container, workers):
    monkeypatch.setattr("kentron.settings.usable_memory", lambda: int(container))
    monkeypatch.setattr("kentron.settings.usable_cores", lambda: 8)
    settings = Settings()
    idle = (settings.workers + 3) * 220e6 + settings.model_cache_bytes
    assert settings.workers == workers
    assert PEAK_MEMORY_SHARE * settings.memory_bytes + idle == pytest.approx(container)


def test_a_kubernetes_service_link_is_not_a_port(monkeypatch):
    monkeypatch.setenv("KENTRON_PORT", "tcp://10.0.0.1:80")
    assert Settings().port == 8000


@pytest.mark.parametrize("variable", ["KENTRON_PORT", "KENTRON_WORKERS"])
def test_a_wrong_setting_is_the_only_one_named(monkeypatch, variable):
    monkeypatch.setenv(variable, "many")
    with pytest.raises(ValidationError) as raised:
        Settings()
    (line,) = explain_settings(raised.value).splitlines()
    assert line.startswith(variable)
