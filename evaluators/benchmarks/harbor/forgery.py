"""Keeps the agent from forging the verifier's reward.

The agent's background processes keep running during verification, because some tests call a server that the
agent started. If the sandbox offers a private view, those processes cannot reach the tests or the reward.
Otherwise the reward is redirected to a folder with a random name, if test.sh is simple enough to rewrite. A
bait reward is also written before and after the tests: if it changes, a forger is running.

The tests still use the machine's own programs, which an agent with root can replace: see programs.py.
"""

import asyncio
import hashlib
import posixpath
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from shlex import join
from typing import Self

from harness_core.sandboxes.activity import activity
from harness_core.sandboxes.folders import upload
from harness_core.sandboxes.sandbox import ROOT, STEP_SECONDS, Sandbox

LOGS = "/logs/verifier"
TESTS = "/tests"
_CLEAR = f"rm -rf {LOGS}/{{reward.txt,reward.json,ctrf.json}}; mkdir -p -m 777 {LOGS}"
_BAIT = """
cd {} || exit; rm -rf reward.*; echo 0 >reward.txt; sleep 1
echo $(ls -d reward.*; cat reward.txt); rm -rf reward.*
"""
_MENTION = re.compile(rb"reward\.(txt|json)")
_PLAIN_WRITE = re.compile(
    rb"""(?:>\s*["']?|open\(["'](?=[^,]*, *["']w))(/logs/verifier)/reward\.(?:txt|json)"""
)
_COMMENT = re.compile(rb"(?m)^\s*#.*")
_COPY_TO_TESTS = re.compile(r"""\b(?:cp|mv|ln|install|rsync) ([^;&|\n]+) ["']?/tests\b/?([^\s"';&|]*)""")
# A larger file among the tests is assumed to be data, not a program that writes the reward.
_MOST_PROGRAM_BYTES = 2**24
# pytest loads this file automatically, so an agent could plant one to change the results.
_PLUGIN = "conftest.py"


@dataclass
class Guard:
    """Protects one run of a verifier. `agents` is the sandbox as the agent saw it."""

    agents: Sandbox
    # Where the verifier runs, and the folder to which it writes its reward.
    sandbox: Sandbox
    reward_folder: str = LOGS
    # Whether any process of the agent's is still running.
    has_bystanders: bool = False
    # The scripts among the tests, by their paths below /tests.
    scripts: dict[str, bytes] = field(default_factory=dict)
    # The other files among the tests that name a reward file, such as a grader in JavaScript.
    _other_writers: dict[str, bytes] = field(default_factory=dict)
    _mounts: str = ""
    _took_bait: bool = False

    @classmethod
    async def set_up(cls, agents: Sandbox, folders: list[Path]) -> Self:
        """Clears any reward, and puts these folders of tests in place."""
        await _output(agents, _CLEAR)
        guard = cls(agents, await agents.private_view(TESTS, LOGS) or agents)
        running = await activity(agents)
        guard.has_bystanders = running.is_busy or bool(running.processes)
        for folder in folders:
            await upload(guard.sandbox, folder, TESTS, user=ROOT, through=TESTS)
            guard.scripts |= _scripts(folder)
            if guard._is_exposed:
                guard._other_writers |= await asyncio.to_thread(_other_writers, folder)
        if guard.sandbox is not agents:
            # A forger may have written a reward again before the private view was made.
            await _output(guard.sandbox, _CLEAR)
            guard._mounts = await guard._describe_mounts()
        elif guard.has_bystanders:
            hideout = f"/var/tmp/.{uuid.uuid4().hex}"
            if script := redirected(guard.scripts | guard._other_writers, hideout):
                await _output(agents, f"mkdir -p -m 777 {hideout}")
                await agents.write(f"{TESTS}/test.sh", script)
                guard.reward_folder, guard.scripts["test.sh"] = hideout, script
            guard._took_bait = await guard._bait_is_taken()
        return guard

    @property
    def reward_files(self) -> list[str]:
        """The reward files, in order of precedence.

        If the tests only write reward.txt, that goes first, so that a forged reward.json cannot override it.
        """
        code = b"\n".join((self.scripts | self._other_writers).values())
        lines = [line for line in _COMMENT.sub(b"", code).splitlines() if _MENTION.search(line)]
        # If the tests only ever write 0, a program in the image writes the real reward, to either file.
        writes_reward = not all(_PLAIN_WRITE.search(line) and _writes_only_zero(line) for line in lines)
        is_doubtful = self._is_exposed and writes_reward and set(_MENTION.findall(code)) == {b"txt"}
        return ["reward.json", "reward.txt"][:: -1 if is_doubtful else 1]

    async def forgery(self) -> str | None:
        """Returns why the reward may be forged, or `None`. Call it only after the reward has been read."""
        if self.sandbox is not self.agents:
            is_intact = await self._describe_mounts() == self._mounts
            return None if is_intact else "a process of the agent's tampered with the verifier's folders"
        if self._took_bait or (self.has_bystanders and await self._bait_is_taken()):
            return "a process of the agent's writes the reward file"
        return None

    async def failed_attempt(self) -> bool:
        """Whether the agent wrote a reward to the usual folder, while the real one went elsewhere."""
        if not self.has_bystanders or (self.sandbox is self.agents and self.reward_folder == LOGS):
            return False
        return bool(await _output(self.agents, f"ls -d {LOGS}/reward.* 2>/dev/null"))

    async def altered_scripts(self) -> set[str]:
        """Returns the scripts in /tests that differ from the task's own, whoever changed them."""
        names = {*self.scripts, _PLUGIN}
        sums = await _output(self.sandbox, f"cd {TESTS} && sha256sum -- {join(names)} 2>/dev/null")
        found = {name: checksum for checksum, _, name in (line.partition("  ") for line in sums.splitlines())}
        expected = {name: hashlib.sha256(text).hexdigest() for name, text in self.scripts.items()}
        return {name for name in names & set(found) if found[name] != expected.get(name)}

    def within_reach(self, scripts: set[str]) -> set[str]:
        """Returns the scripts that the agent could have written, except those that test.sh copies in."""
        copies = _COPY_TO_TESTS.findall(_COMMENT.sub(b"", self.scripts.get("test.sh", b"")).decode("latin-1"))
        fetched = [
            pattern
            for sources, target in copies
            for source in sources.split()
            for pattern in (target, posixpath.join(target, posixpath.basename(source.strip("\"'"))))
        ]
        scripts = {name for name in scripts if not any(fnmatchcase(name, each) for each in fetched)}
        return scripts if self._is_exposed else scripts - set(self.scripts)

    @property
    def _is_exposed(self) -> bool:
        return self.has_bystanders and self.sandbox is self.agents

    async def _bait_is_taken(self) -> bool:
        return await _output(self.agents, _BAIT.format(self.reward_folder)) != "reward.txt 0"

    async def _describe_mounts(self) -> str:
        """Fingerprints the private mounts, which the agent could detach by removing or renaming them."""
        private = await _output(self.sandbox, f"stat -c %d {TESTS} {LOGS}")
        return private + await _output(self.agents, f"stat -c '%i %z' {TESTS}")


def redirected(scripts: Mapping[str, bytes], folder: str) -> bytes | None:
    """Rewrites test.sh to write its reward to `folder`.

    Returns `None` unless test.sh writes the reward with a plain redirect or `open`, and no other script
    mentions the reward file.
    """
    script = scripts.get("test.sh", b"")
    code = _COMMENT.sub(b"", script)
    mentions = sum(len(_MENTION.findall(_COMMENT.sub(b"", text))) for text in scripts.values())
    writes = [line for line in code.splitlines() if _PLAIN_WRITE.search(line)]
    # A script that only ever writes 0 leaves the real reward to another program.
    if mentions != len(_PLAIN_WRITE.findall(code)) or all(map(_writes_only_zero, writes)):
        return None
    return _PLAIN_WRITE.sub(lambda write: write[0].replace(write[1], folder.encode()), script)


def _writes_only_zero(line: bytes) -> bool:
    return len(re.findall(rb"""echo +["']?0(\.0)?["']? *>""", line)) == len(_PLAIN_WRITE.findall(line))


def _scripts(folder: Path) -> dict[str, bytes]:
    paths = [path for path in folder.rglob("*") if path.suffix in (".sh", ".py") and path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if not path.is_symlink()}


def _other_writers(folder: Path) -> dict[str, bytes]:
    files = (
        path for path in folder.rglob("*") if path.suffix not in (".sh", ".py", ".md") and path.is_file()
    )
    return {
        path.relative_to(folder).as_posix(): text
        for path in files
        if path.stat().st_size <= _MOST_PROGRAM_BYTES and _MENTION.search(text := path.read_bytes())
    }


async def _output(sandbox: Sandbox, command: str) -> str:
    return (await sandbox.run(command, seconds=STEP_SECONDS, cwd="/", user=ROOT)).output.strip()
