"""The limits that Linux control groups, of version 1 or 2, put on this process."""

import math
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")


def core_limit(process: Path = _PROCESS) -> float:
    """The lowest quota of processor time, in cores, or infinity."""
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    quotas = (_numbers(folder, *names) for folder in _folders("cpu", process))
    return min((quota[0] / quota[1] for quota in quotas if len(quota) == 2), default=math.inf)


def memory_limit(process: Path = _PROCESS) -> float:
    """The fewest bytes at which the process would be killed or throttled, or infinity."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = (size for folder in _folders("memory", process) for size in _numbers(folder, *names))
    return min(limits, default=math.inf)


def _folders(controller: str, process: Path) -> Iterator[Path]:
    """The folders of the process's own groups, and of the ancestors that are mounted."""
    groups: dict[str, Path] = {}  # by the type of file system
    for line in _read(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read(process / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        (root, mount_point), (kind, *_, options) = mount.split()[3:5], source.split()
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            # A container often has only its own group mounted, perhaps under another name.
            group = groups[kind]
            inner = group.relative_to(root) if group.is_relative_to(root) else Path()
            yield from (mount_point / folder for folder in (inner, *inner.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files. An absent file, "max" and -1 all mean no limit."""
    return [int(word) for name in names for word in _read(folder / name).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
