"""Imitates a task's image under bubblewrap, by running its Dockerfile's steps in the sandbox."""

import asyncio
import posixpath
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.bubblewrap.dockerfile import ignored_files, last_stage
from harness_core.sandboxes.folders import upload
from harness_core.sandboxes.output import shortened
from harness_core.sandboxes.shell import ShellSandbox, deadline

_CONTEXT = "/tmp/.context"
_PACKAGES = "/tmp/.packages"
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

    After a failed step the sandbox is not what the task expects, so that ends the episode as missing data.
    """
    asked = sandbox.environment
    known, kept = dict(variables), set[str]()
    async with deadline("following the Dockerfile", asked.build_seconds):
        await upload(sandbox, context, _CONTEXT)
        ignored = await asyncio.to_thread(ignored_files, context)
        await sandbox.run(shlex.join(["rm", "-f", "--", *ignored]), cwd=_CONTEXT)
        await sandbox.write(_PACKAGES, await asyncio.to_thread(_host_packages))
        sandbox.workdir = "/"
        for step in last_stage(context):
            verb, options, rest = step
            if "--from" in options:
                raise _failure(f"{verb} {options}{rest}", "it takes files from another image")
            if verb == "RUN":
                done = await sandbox.run(_APT + step.command, variables=known)
                if done.exit_code != 0:
                    raise _failure(f"{verb} {rest}", done.output or f"status {done.exit_code}")
            elif verb == "WORKDIR":
                sandbox.workdir = posixpath.join(sandbox.workdir, " ".join(step.words(known)))
                await sandbox.housekeep(f"mkdir -p {shlex.quote(sandbox.workdir)}")
            elif verb in ("ENV", "ARG"):
                words = step.words(known)
                if verb == "ENV" and "=" not in words[0]:  # The older form, `ENV NAME some value`.
                    words = [f"{words[0]}={' '.join(words[1:])}"]
                given = dict(word.split("=", 1) for word in words if "=" in word)
                known |= given
                kept.update(given if verb == "ENV" else ())
            elif verb in ("COPY", "ADD"):
                paths = shlex.join(step.words(known))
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
