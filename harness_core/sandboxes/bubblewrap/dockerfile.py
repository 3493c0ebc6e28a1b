"""Reads a task's Dockerfile and .dockerignore.

No library fits: dockerfile-parse misreads here-documents, and dockerfile has no wheel for Linux on Arm.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.variables import substituted

_INSTRUCTION = re.compile(r"\s*(\w+)\s+((?:--\S+\s+)*)(\S.*)")
_HERE_DOCUMENT = re.compile(r"""(?<!\S)<<-?(["']?)(\w+)\1(?!\S)""")
_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'""")


class Instruction(NamedTuple):
    verb: str
    # Such as `--chmod=755 `, with the space after them.
    options: str
    rest: str

    @property
    def command(self) -> str:
        """The shell script of a RUN."""
        return shlex.join(words) if (words := _json_list(self.rest)) else self.rest

    def words(self, variables: Mapping[str, str]) -> list[str]:
        """Its arguments, unquoted and with variables expanded."""
        try:
            words = _json_list(self.rest) or shlex.split(_QUOTED.sub(_keep_quoted_dollars, self.rest))
        except ValueError as error:
            reason = f"the Dockerfile's `{self.rest}` cannot be read: {error}"
            raise Ended(Outcome.SANDBOX_ERROR, reason) from None
        return [substituted(word, variables, set()) for word in words]


def last_stage(context: Path) -> list[Instruction]:
    """The instructions of the last stage, after those of any stages that it is built on."""
    stage: list[Instruction] = []
    named_stages: dict[str, list[Instruction]] = {}
    lines = iter((context / "Dockerfile").read_text("utf-8-sig", errors="replace").split("\n"))
    code = (line for line in lines if line.strip() and not line.lstrip().startswith("#"))
    # An ARG before the first FROM gives its default to an ARG of that name in any stage.
    defaults: dict[str, str] = {}
    has_begun = False
    for line in code:
        while line.rstrip().endswith("\\"):
            line = line.rstrip()[:-1] + next(code, "")
        if not (match := _INSTRUCTION.match(line)):
            continue
        verb, options, rest = match[1].upper(), match[2], match[3].strip()
        if verb == "FROM":
            base, *naming = rest.lower().split()
            stage, has_begun = list(named_stages.get(base, ())), True
            named_stages |= dict.fromkeys(naming[1:], stage)
        elif not has_begun:
            defaults[rest.partition("=")[0]] = rest
        elif verb == "RUN":
            stage.append(Instruction(verb, options, _with_here_documents(rest, lines)))
        else:
            stage.append(Instruction(verb, options, defaults.get(rest, rest) if verb == "ARG" else rest))
    return stage


def ignored_files(context: Path) -> list[str]:
    """The files that .dockerignore lists. It may be all that keeps a task's answers out of its image."""
    if not (rules := context / ".dockerignore").is_file():
        return []
    ignored: set[Path] = set()
    for rule in map(str.strip, rules.read_text("utf-8-sig", errors="replace").splitlines()):
        pattern = posixpath.normpath(re.sub(r"\*\*(?=[^/])", "**/*", rule.removeprefix("!"))).strip("/")
        if not rule.startswith("#") and pattern not in ("", "."):
            matched = {path for top in context.glob(pattern) for path in (top, *top.rglob("*"))}
            ignored = ignored - matched if rule.startswith("!") else ignored | matched
    return [str(path.relative_to(context)) for path in ignored if not path.is_dir()]


def _with_here_documents(command: str, lines: Iterator[str]) -> str:
    """Appends the command's here-documents from `lines`. One that is the whole command runs as a script."""
    script = ["bash /dev/fd/3 3" + command if _HERE_DOCUMENT.fullmatch(command) else command]
    for _, end in _HERE_DOCUMENT.findall(command):
        for line in lines:
            script.append(line)
            if line.lstrip("\t") == end:
                break
    return "\n".join(script)


def _keep_quoted_dollars(quoted: re.Match[str]) -> str:
    """Doubles each dollar sign that is escaped or in single quotes, so that it is not expanded."""
    return quoted[0].replace("$" if quoted[0].startswith("'") else "\\$", "$$")


def _json_list(text: str) -> list[str]:
    with suppress(ValueError):
        if text.startswith("["):
            return [str(word) for word in json.loads(text)]
    return []
