"""Keeps a reward that the verifier did not write from counting.

What the agent left in the background runs on beside the verifier, since some tests call a server of the
agent's. Where the sandbox has a private view, those processes cannot reach the tests or the reward. Elsewhere
the reward goes to a folder with a random name if the script allows that, and a bait shows a forger at work.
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
# A larger file among the tests is data, and no program that writes the reward.
_MOST_PROGRAM_BYTES = 2**24
# pytest runs this file without being asked to.
_PLUGIN = "conftest.py"


@dataclass
class Guard:
    """One run of a verifier."""

    agents: Sandbox
    # Where the verifier runs, and the folder to which it writes its reward.
    sandbox: Sandbox
    reward_folder: str = LOGS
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
            await _output(guard.sandbox, _CLEAR)  # A forger may have written again before the copy was made.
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
        """In the order in which they count. A forger would choose the first, even if the tests never do."""
        code = b"\n".join((self.scripts | self._other_writers).values())
        lines = [line for line in _COMMENT.sub(b"", code).splitlines() if _MENTION.search(line)]
        # Tests that only ever write 0 leave the real reward to a program of the image, in either file.
        writes_reward = not all(_PLAIN_WRITE.search(line) and _writes_only_zero(line) for line in lines)
        is_doubtful = self._is_exposed and writes_reward and set(_MENTION.findall(code)) == {b"txt"}
        return ["reward.json", "reward.txt"][:: -1 if is_doubtful else 1]

    async def forgery(self) -> str | None:
        """Why the reward, which has been read by now, cannot be taken for the verifier's."""
        if self.sandbox is not self.agents:
            is_intact = await self._describe_mounts() == self._mounts
            return None if is_intact else "a process of the agent's tampered with the verifier's folders"
        if self._took_bait or (self.has_bystanders and await self._bait_is_taken()):
            return "a process of the agent's writes the reward file"
        return None

    async def failed_attempt(self) -> bool:
        """Whether a reward lies where the verifier's would have, had it not been kept elsewhere."""
        if not self.has_bystanders or (self.sandbox is self.agents and self.reward_folder == LOGS):
            return False
        return bool(await _output(self.agents, f"ls -d {LOGS}/reward.* 2>/dev/null"))

    async def altered_scripts(self) -> set[str]:
        """Those in /tests that are not the task's own. The verifier itself may have changed them."""
        names = {*self.scripts, _PLUGIN}
        sums = await _output(self.sandbox, f"cd {TESTS} && sha256sum -- {join(names)} 2>/dev/null")
        found = {name: checksum for checksum, _, name in (line.partition("  ") for line in sums.splitlines())}
        expected = {name: hashlib.sha256(text).hexdigest() for name, text in self.scripts.items()}
        return {name for name in names & set(found) if found[name] != expected.get(name)}

    def within_reach(self, scripts: set[str]) -> set[str]:
        """Those of these scripts that the agent could have written, unless test.sh itself fetches them."""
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
        """Removing or renaming a folder in the agent's view would take the private one out of its place."""
        private = await _output(self.sandbox, f"stat -c %d {TESTS} {LOGS}")
        return private + await _output(self.agents, f"stat -c '%i %z' {TESTS}")


def redirected(scripts: Mapping[str, bytes], folder: str) -> bytes | None:
    """test.sh with its reward sent to this folder, if it plainly writes the reward and nothing else does."""
    script = scripts.get("test.sh", b"")
    code = _COMMENT.sub(b"", script)
    mentions = sum(len(_MENTION.findall(_COMMENT.sub(b"", text))) for text in scripts.values())
    writes = [line for line in code.splitlines() if _PLAIN_WRITE.search(line)]
    # One that only ever writes 0 leaves the real reward to another program.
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
