"""Finds the Linux build of an installed agent CLI, which is what a sandbox can run."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import orjson

from harness_core.errors import BadInput

_ELF_MAGIC = b"\x7fELF"
_VERSION = re.compile(r"\d+\.\d+\.\d+(-(alpha|beta|rc)[\d.]*\d)?")
_VERSION_SECONDS = 30


@dataclass(frozen=True)
class Installed:
    # What to mount: the executable alone, or npm's folder that holds it with its helpers.
    source: Path
    executable: Path
    version: str


@dataclass(frozen=True)
class Program:
    """An agent CLI as npm ships it, with a native executable in a package for each platform."""

    # Its name on `PATH`.
    command: str
    # The npm package that installs it.
    package: str
    # The version that the harness was tested with. Any other runs with a warning.
    tested_version: str
    # A glob for the executable in npm's package for one platform, `PACKAGE-linux-ARCHITECTURE`.
    in_package: str

    def install_command(self, version: str | None = None) -> str:
        return f"npm install -g {self.package}@{version or self.tested_version}"

    def find(self) -> Installed:
        found = shutil.which(self.command)
        if found is None:
            raise BadInput(f"There is no `{self.command}` on PATH. Install it: {self.install_command()}")
        launcher = Path(found).resolve()
        with launcher.open("rb") as file:
            is_native = file.read(len(_ELF_MAGIC)) == _ELF_MAGIC
        if is_native:
            return Installed(launcher, launcher, _reported_version(launcher, launcher.stat().st_mtime_ns))
        # npm's launcher is a script for Node.js, which a sandbox lacks.
        for folder in launcher.parents:
            for package in sorted(folder.glob(f"node_modules/{self.package}-linux-*")):
                for executable in package.glob(self.in_package):
                    version = orjson.loads((package / "package.json").read_bytes())["version"]
                    return Installed(package, executable, _version_in(version, executable))
        raise BadInput(
            f"{found} is not a Linux build of `{self.command}`, so it cannot run in a sandbox. Put one first "
            f"on PATH: npm install --prefix ~/agent-clis --os=linux --libc=glibc --ignore-scripts "
            f'{self.package}@{self.tested_version} && export PATH="$HOME/agent-clis/node_modules/.bin:$PATH"'
        )


@cache
def _reported_version(executable: Path, _modified: int) -> str:
    try:
        output = subprocess.run(
            [executable, "--version"], env={}, capture_output=True, text=True, timeout=_VERSION_SECONDS
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"{executable} does not run: {error}") from None
    return _version_in(output, executable)


def _version_in(text: str, executable: Path) -> str:
    if match := _VERSION.search(text):
        return match[0]
    raise BadInput(f"{executable} does not report its version. Install it again.")
