"""Runs an agent's install line once, into a cached folder that any Linux sandbox can mount.

The folder is an environment from conda-forge, so it brings its own Python, Node.js and libraries.
"""

import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import orjson
from filelock import FileLock

from harness_core.cache import cache_folder
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis.own_files import OwnFiles
from harness_core.harnesses.agent_clis.process import MOUNTED, brief
from harness_core.secrets import redact

_PYTHON, _NODE = "python=3.12", "nodejs=22"
_INSTALL_SECONDS = 3600
# On other systems than Linux, the line runs in this image, so that it installs Linux builds.
_INSTALLER_IMAGE = "docker.io/mambaorg/micromamba:2"
_INSTALLERS = re.compile(r"(python3? -m pip|pip3?|uv pip|uv tool|npm) (install|i) ")
_EXACT_VERSION = re.compile(r"[\w.\[\],-]+==\d[\w.+!]*|[\w.@/-]+@\d+\.\d+\.\d+[\w.+-]*")
# A name in a registry with any bounds on its version, or a flag. It is neither a path nor shell syntax.
_NO_PATH = re.compile(r"(@[\w.-]+/)?[\w-]+(\[[\w,-]+\])?([=<>~!@][\w.=<>~!,*^+-]+)?")
# The environment variables that an installer needs to reach its registry. Provider keys are not among them.
_PASSED_ON = re.compile(
    r"PATH|LANG|TMPDIR|.*_PROXY|.*CERT.*|.*CA_BUNDLE|(PIP|NPM_CONFIG|CONDA|MAMBA)_(?!PREFIX|TARGET).*"
    r"|UV_.*(INDEX|TLS|LINKS).*",
    re.IGNORECASE,
)
# Names inside the folder: links to the installed programs, scripts that start the interpreters, and the
# version file, which is written last and so marks a complete installation.
_PROGRAMS, _INTERPRETERS, _VERSION = "programs", "interpreters", "version.txt"
# Raise it when the folder is laid out in another way.
_LAYOUT = 1
# Runs a command beside a watcher, which kills the process group when its standard input closes. That happens
# when our process ends, even by SIGKILL.
_END_WITH_PARENT = 'exec 3<&0 </dev/null; { read -r _ <&3; kill -s KILL 0; } & exec "$@" 3<&-'
_NEEDS_MICROMAMBA = (
    "Installing an agent needs `micromamba` on PATH, once: it fetches a Python and a Node.js that run in any "
    "sandbox. It is a single file, and needs no root. Get it with `conda install -c conda-forge micromamba` "
    "or `brew install micromamba`, or as https://mamba.readthedocs.io says. A program that the sandbox can "
    "already run needs no install line: name it in harness.files."
)


class InstallFailed(Exception):
    """The message ends with the installer's own output."""


@dataclass(frozen=True)
class Installation:
    line: str
    needs: Sequence[str]
    # The user's files, a copy of which is the line's working directory.
    own_files: OwnFiles

    @property
    def mount_point(self) -> str:
        return f"{MOUNTED}/{self._folder.name[:8]}"

    @property
    def shell_set_up(self) -> str:
        """Shell code after which the agent's line prefers our programs, and its children the image's."""
        return f"""PATH=$PATH:{self.mount_point}/{_PROGRAMS}
            for program in {self.mount_point}/{{{_PROGRAMS},{_INTERPRETERS}}}/*; do
                [ -x "$program" ] && hash -p "$program" "${{program##*/}}"
            done"""

    @property
    def failure(self) -> str | None:
        """The error of the last try at installing, if it failed."""
        with suppress(FileNotFoundError):
            return self._folder.with_suffix(".failed").read_text("utf-8")
        return None

    def version(self, *, retry: bool) -> str | None:
        """The agent's version. Unless the line pins exact versions, finding it out installs the agent."""
        packages = [word for word in self._arguments if not word.startswith("-")]
        if packages and all(map(_EXACT_VERSION.fullmatch, packages)):
            return " ".join(packages)
        return (self.ready(retry=retry) / _VERSION).read_text("utf-8") if self.line else None

    def prepare(self) -> None:
        """Installs before the run. A failure is kept for the episodes to show."""
        with suppress(InstallFailed):
            self.ready(retry=True)

    def ready(self, *, retry: bool) -> Path:
        folder = self._folder
        if (folder / _VERSION).exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if (folder / _VERSION).exists():
                return folder
            if not retry and self.failure:
                raise InstallFailed(self.failure)
            # Installers write the folder's path into what they install, so it cannot be built elsewhere.
            shutil.rmtree(folder, ignore_errors=True)
            folder.with_suffix(".failed").unlink(missing_ok=True)
            try:
                self._install(folder)
            except InstallFailed as failure:
                shutil.rmtree(folder, ignore_errors=True)
                folder.with_suffix(".failed").write_text(str(failure), "utf-8")
                raise
        return folder

    @property
    def _arguments(self) -> list[str]:
        """The words after `pip install` or the like, if the line starts so."""
        installer = _INSTALLERS.match(self.line)
        return [word.strip("'\"") for word in self.line[installer.end() :].split()] if installer else []

    @property
    def _packages(self) -> list[str]:
        implied = [_PYTHON, "pip"]
        implied += ["uv"] if re.search(r"\buvx?\b", self.line) else []
        implied += [_NODE] if re.search(r"\b(npm|npx|node)\b", self.line) else []
        return sorted({_package_name(each): each for each in (*implied, *self.needs)}.values())

    @property
    def _folder(self) -> Path:
        # A script, a project or a list of requirements may read files that the line does not name.
        files, words = self.own_files.checksums, self._arguments
        reads_none = words and all(_NO_PATH.fullmatch(word) and word not in files for word in words)
        used = {} if reads_none or not self.line else files
        return (
            cache_folder() / "agents" / digest([_LAYOUT, self.line, self._packages, used, platform.machine()])
        )

    def _install(self, folder: Path) -> None:
        if sys.platform == "linux" and not shutil.which("micromamba"):
            raise BadInput(_NEEDS_MICROMAMBA)
        print(f"Installing an agent, once: {self.line or ' '.join(self.needs)}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            work = shutil.copytree(self.own_files.folder, Path(scratch, "work"))
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder)]
            create += ["--override-channels", "--channel", "conda-forge"]
            create += ["--root-prefix", str(folder.parent / "conda")]
            _run(shlex.join([*create, *self._packages]), work, {})
            before = set(_below(folder))
            _run(f'export PATH="$PREFIX/bin:$PATH"\n{self.line}', work, _variables(folder, Path(scratch)))
        added = sorted(set(_below(folder)) - before)
        version = _named_versions(folder, self.line) or _content_version(folder, added)
        for path in added:
            _relocate(path, folder, self.mount_point)
        self._expose(folder, [path for path in added if _is_program(path.relative_to(folder))])
        (folder / "version.draft").write_text(version, "utf-8")
        (folder / "version.draft").rename(folder / _VERSION)

    def _expose(self, folder: Path, programs: Sequence[Path]) -> None:
        for each in (folder, folder / _PROGRAMS, folder / _INTERPRETERS):
            each.mkdir(exist_ok=True)
            each.chmod(0o755)  # The user in a sandbox may be anyone.
        for path in [*programs, *_programs_of(folder, self.needs)]:
            with suppress(FileExistsError):
                (folder / _PROGRAMS / path.name).symlink_to(".." / path.relative_to(folder))
        for name in ("python", "python3", "node"):
            if (folder / "bin" / name).exists():
                # Python finds its library by the path that it was called with, so a link would not do.
                script = folder / _INTERPRETERS / name
                script.write_text(f'#!/bin/sh\nexec {self.mount_point}/bin/{name} "$@"\n', "utf-8")
                script.chmod(0o755)


def _variables(folder: Path, scratch: Path) -> dict[str, str]:
    """Variables that make pip, uv and npm install into the folder, with the user's registry settings."""
    settings = Path.home() / ".config"
    variables = {
        **dict.fromkeys(("PREFIX", "HOME", "npm_config_prefix"), folder),
        **dict.fromkeys(("XDG_CACHE_HOME", "npm_config_cache"), scratch),
        **dict.fromkeys(("UV_SYSTEM_PYTHON", "UV_COMPILE_BYTECODE", "npm_config_global"), "true"),
        "UV_PYTHON": folder / "bin/python",
        "UV_TOOL_BIN_DIR": folder / "bin",
        "PIP_USER": "false",
        "PIP_REQUIRE_VIRTUALENV": "false",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    files = [
        ("PIP_CONFIG_FILE", Path.home() / ".pip/pip.conf"),
        ("PIP_CONFIG_FILE", settings / "pip/pip.conf"),
        ("UV_CONFIG_FILE", settings / "uv/uv.toml"),
        ("npm_config_userconfig", Path.home() / ".npmrc"),
    ]
    variables |= {name: path for name, path in files if path.exists() and name not in os.environ}
    return {name: str(value) for name, value in variables.items()}


def _run(script: str, work: Path, variables: dict[str, str]) -> None:
    command = ["sh", "-c", _END_WITH_PARENT, "sh", "bash", "-e", "-o", "pipefail", "-c", script]
    if sys.platform == "linux":
        passed = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
        environment = passed | {"HOME": str(Path.home())} | variables
    else:
        shared = cache_folder() / "agents"
        container = ["docker", "run", "--rm", "--interactive", "--init", f"--volume={shared}:{shared}"]
        container += [f"--workdir={work}", f"--user={os.getuid()}"]
        container += [f"--env={name}={value}" for name, value in variables.items()]
        command, environment = [*container, _INSTALLER_IMAGE, *command], dict(os.environ)
    # The output goes to a file, since a process that the line leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            installer = subprocess.Popen(
                command,
                cwd=work,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                umask=0o022,
                start_new_session=True,
            )
        except OSError as error:
            raise InstallFailed(str(error)) from None
        try:
            status = installer.wait(_INSTALL_SECONDS)
            how = f"status {status}" if status else None
        except subprocess.TimeoutExpired:
            how = f"not done after {_INSTALL_SECONDS} seconds"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(installer.pid, signal.SIGKILL)
            installer.communicate()
        if how:
            output.seek(0)
            raise InstallFailed(f"{how}: {brief(redact(output.read().decode(errors='replace')))}")


def _below(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, folders, names in os.walk(folder) for name in folders + names)


def _is_program(path: Path) -> bool:
    """Whether a relative path is directly in `bin`, or in a hidden folder's, such as `.local/bin`."""
    return path.parent.name == "bin" and (
        len(path.parts) == 2 or (len(path.parts) == 3 and path.parts[0][0] == ".")
    )


def _package_name(requirement: str) -> str:
    return re.split(r"[=<>~ ]", requirement)[0]


def _programs_of(folder: Path, needs: Sequence[str]) -> Iterator[Path]:
    """The programs of the packages in `needs`, apart from the interpreters, which only the agent gets."""
    names = {_package_name(each) for each in needs} - {"python", "nodejs"}
    for record in (orjson.loads(path.read_bytes()) for path in folder.glob("conda-meta/*.json")):
        if record["name"] in names:
            yield from (folder / file for file in record["files"] if _is_program(Path(file)))


def _named_versions(folder: Path, line: str) -> str:
    """The installed versions of the registry packages that the line names."""
    words = {_normal(word) for word in re.findall(r"@?\w[\w./-]*", line)} - {"pip", "uv", "npm"}
    places = [
        *folder.glob("lib/python3*/site-packages"),
        *folder.glob(".local/share/uv/tools/*/lib/*/site-packages"),
    ]
    found = {
        f"{each.name}=={each.version}"
        for each in distributions(path=list(map(str, places)))
        if _normal(each.name) in words and each.read_text("direct_url.json") is None
    }
    for word in words:
        if (manifest := folder / "lib/node_modules" / word / "package.json").is_file():
            found.add(f"{word}@{orjson.loads(manifest.read_bytes()).get('version')}")
    return " ".join(sorted(found))


def _normal(name: str) -> str:
    return name.lower().replace("_", "-")


def _content_version(folder: Path, added: Sequence[Path]) -> str:
    """A hash of the installed files, which stands for the version of a script or a repository."""
    # These hold times or the folder's own path, which differ from one machine to the next.
    files = [
        path
        for path in added
        if path.is_file() and path.suffix != ".pyc" and path.name not in ("RECORD", "direct_url.json")
    ]
    checksums = [
        digest(path.read_bytes().replace(bytes(folder), b"")) if _is_script(path) else file_checksum(path)
        for path in files
    ]
    return f"files {digest(checksums)[:8]}"


def _is_script(path: Path) -> bool:
    if not (path.parent.name == "bin" or path.suffix in (".cfg", ".pth") or os.access(path, os.X_OK)):
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)


def _relocate(path: Path, folder: Path, mount_point: str) -> None:
    """Points a link or a script at the place where a sandbox sees the folder."""
    if path.is_symlink():
        if (target := path.readlink()).is_relative_to(folder):
            path.unlink()
            path.symlink_to(os.path.relpath(target, path.parent))
    elif path.is_file() and _is_script(path):
        old = path.read_bytes()
        new = old.replace(bytes(folder), mount_point.encode())
        interpreter = re.match(rb"#!/usr/bin/env (-S )?(node|python3?)\b", new)
        if interpreter:
            own = b"%b/bin/%b" % (mount_point.encode(), interpreter[2])
            new = b"#!/usr/bin/env %b%b%b" % (interpreter[1] or b"", own, new[interpreter.end() :])
        if new != old:
            mode = path.stat().st_mode
            path.unlink()  # It may be a hard link into an installer's cache.
            path.write_bytes(new)
            path.chmod(mode)
