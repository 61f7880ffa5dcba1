"""Takes the clients' files from Kentron's own sources."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SHARED = ["__init__.py", "py.typed", "errors.py", "client", "schemas"]


class SharedSources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("kentron-client copies its sources, so install it without --editable.")
        here = Path(self.root)
        is_sdist = (here / "PKG-INFO").exists()  # it has its own copies, and no repository above it
        package = here / "kentron" if is_sdist else here.parent / "service/kentron"
        files = {package / name: f"kentron/{name}" for name in _SHARED}
        if not is_sdist:
            is_wheel = self.target_name == "wheel"
            files[here.parent / "LICENSE"] = self._wheel_license() if is_wheel else "LICENSE"
        build_data["force_include"] |= {str(source): target for source, target in files.items()}

    def _wheel_license(self) -> str:
        return f"kentron_client-{self.metadata.version}.dist-info/licenses/LICENSE"
