"""The nearest thing to a task's image in a sandbox that has none: its Dockerfile's steps, run in place."""

import asyncio
import json
import posixpath
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from string import Template

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.folders import upload
from harness_core.sandboxes.output import shortened
from harness_core.sandboxes.shell import ShellSandbox, deadline

_CONTEXT = "/tmp/.context"
_PACKAGES = "/tmp/.packages"
_INSTRUCTION = re.compile(r"\s*(\w+)\s+((?:--\S+\s+)*)(\S.*)")
_HERE_DOCUMENT = re.compile(r"""(?<!\S)<<-?(["']?)(\w+)\1(?!\S)""")
_COPY = """
target=${@: -1}
for pattern in "${@:1:$#-1}"; do
    IFS=; for source in $context/$pattern; do
        [ -z "$mode" ] || chmod -R "$mode" "$source"
        if [ -d "$source" ]; then mkdir -p "$target" && cp -a "$source/." "$target"
        elif [ $verb = ADD ] && [ "$(tar -tf "$source" 2>/dev/null)" ]; then
            mkdir -p "$target" && tar -C "$target" -xof "$source"
        else mkdir -p "$(dirname "$target-")" && cp -a "$source" "$target"; fi || exit
    done
done
"""
# No system package can be installed, so apt succeeds exactly where the host has the packages already.
_APT = f"""
apt-get() {{
    local word verb= lacking=
    while (($#)); do
        word=$1; shift
        case $word in -o|-t) shift ;; -*) ;; *)
            if [ -z "$verb" ]; then verb=$word
            elif [ $verb = install ] && ! grep -qxF "${{word%%=*}}" {_PACKAGES}; then lacking+=" $word"; fi
        esac
    done
    [ -z "$lacking" ] || {{ echo "The host lacks these packages:$lacking"; return 100; }}
}}
apt() {{ apt-get "$@"; }}
export -f apt apt-get
"""


async def imitate_build(sandbox: ShellSandbox, context: Path, variables: Mapping[str, str]) -> None:
    """Follows WORKDIR, ENV, ARG, COPY, ADD and RUN of the last stage, on top of these variables.

    A step that fails leaves a machine other than the task's, so it ends the episode as missing data.
    """
    asked = sandbox.environment
    known, kept = dict(variables), set()
    async with deadline("following the Dockerfile", asked.build_seconds):
        await upload(sandbox, context, _CONTEXT)
        ignored = await asyncio.to_thread(_ignored_files, context)
        await sandbox.run(shlex.join(["rm", "-f", "--", *ignored]), cwd=_CONTEXT)
        await sandbox.write(_PACKAGES, await asyncio.to_thread(_host_packages))
        sandbox.workdir = "/"
        for verb, options, rest in _instructions(
            (context / "Dockerfile").read_text("utf-8-sig", errors="replace")
        ):
            if "--from" in options:
                raise _failure(f"{verb} {options}{rest}", "it takes files from another image")
            if verb == "RUN":
                command = shlex.join(words) if (words := _json_list(rest)) else rest
                done = await sandbox.run(_APT + command, variables=known)
                if done.exit_code != 0:
                    raise _failure(f"{verb} {rest}", done.output or f"status {done.exit_code}")
            elif verb == "WORKDIR":
                sandbox.workdir = posixpath.join(sandbox.workdir, " ".join(_words(rest, known)))
                await sandbox.housekeep(f"mkdir -p {shlex.quote(sandbox.workdir)}")
            elif verb in ("ENV", "ARG"):
                words = _words(rest, known)
                pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
                for name, _, value in (pair.partition("=") for pair in pairs):
                    known[name] = value
                    kept |= {name} if verb == "ENV" else set()
            elif verb in ("COPY", "ADD"):
                paths = shlex.join(_words(rest, known))
                mode = shlex.quote("".join(re.findall(r"--chmod=(\S+)", options)))
                done = await sandbox.run(f"verb={verb} context={_CONTEXT} mode={mode}; set -- {paths}{_COPY}")
                if done.exit_code != 0:
                    raise _failure(f"{verb} {rest}", done.output)
        await sandbox.run("kill -KILL -1")  # An image keeps no process.
        sandbox.workdir = asked.workdir or sandbox.workdir
        await sandbox.housekeep(f"rm -rf {_CONTEXT} {_PACKAGES}; mkdir -p {shlex.quote(sandbox.workdir)}")
    from_image = {name: known[name] for name in kept}
    sandbox.environment = replace(asked, workdir=sandbox.workdir, variables={**from_image, **asked.variables})


def _failure(line: str, cause: str) -> Ended:
    shown = shortened(" ".join(line.split()), 400)
    return Ended(
        Outcome.SANDBOX_ERROR,
        f"the Dockerfile's line `{shown}` failed under bubblewrap; use sandbox=docker. "
        f"{cause[-400:].strip()}",
    )


@cache
def _host_packages() -> bytes:
    """The names of the installed Debian packages and of what they provide, one on each line."""
    try:
        listing = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
        lines = subprocess.run(listing, capture_output=True, check=False).stdout.splitlines()
    except OSError:
        return b""
    installed = (line.replace(b",", b"").split()[1:] for line in lines if line.startswith(b"installed "))
    return b"\n".join(name for names in installed for name in names)


def _ignored_files(context: Path) -> list[str]:
    """By .dockerignore, which may be all that keeps a task's answers out of its image."""
    if not (rules := context / ".dockerignore").is_file():
        return []
    ignored: set[Path] = set()
    for rule in map(str.strip, rules.read_text("utf-8-sig", errors="replace").splitlines()):
        pattern = posixpath.normpath(re.sub(r"\*\*(?=[^/])", "**/*", rule.removeprefix("!"))).strip("/")
        if not rule.startswith("#") and pattern not in ("", "."):
            matched = {path for top in context.glob(pattern) for path in (top, *top.rglob("*"))}
            ignored = ignored - matched if rule.startswith("!") else ignored | matched
    return [str(path.relative_to(context)) for path in ignored if not path.is_dir()]


def _instructions(dockerfile: str) -> list[tuple[str, str, str]]:
    """Each verb of the last stage, its options and the rest. A stage includes those that it is built on."""
    stage: list[tuple[str, str, str]] = []
    named_stages: dict[str, list[tuple[str, str, str]]] = {}
    lines = iter(dockerfile.split("\n"))
    code = (line for line in lines if line.strip() and not line.lstrip().startswith("#"))
    for line in code:
        while line.rstrip().endswith("\\"):
            line = line.rstrip()[:-1] + next(code, "")
        if not (match := _INSTRUCTION.match(line)):
            continue
        verb, options, rest = match[1].upper(), match[2], match[3].strip()
        if verb == "FROM":
            base, *naming = rest.lower().split()
            stage = list(named_stages.get(base, ()))
            named_stages |= dict.fromkeys(naming[1:], stage)
        else:
            stage.append((verb, options, _with_here_documents(rest, lines) if verb == "RUN" else rest))
    return stage


def _with_here_documents(command: str, lines: Iterator[str]) -> str:
    """Takes their lines. One that stands alone is the script itself."""
    script = ["bash /dev/fd/3 3" + command if _HERE_DOCUMENT.fullmatch(command) else command]
    for _, end in _HERE_DOCUMENT.findall(command):
        for line in lines:
            script.append(line)
            if line.lstrip("\t") == end:
                break
    return "\n".join(script)


def _json_list(text: str) -> list[str]:
    with suppress(ValueError):
        if text.startswith("["):
            return [str(word) for word in json.loads(text)]
    return []


def _words(text: str, variables: Mapping[str, str]) -> list[str]:
    try:
        words = _json_list(text) or shlex.split(text)
    except ValueError as error:
        raise Ended(Outcome.SANDBOX_ERROR, f"the Dockerfile's `{text}` cannot be read: {error}") from None
    return [Template(word).safe_substitute(variables) for word in words]
