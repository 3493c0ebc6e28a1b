"""A screen inside a bubblewrap or Docker sandbox: Xvfb, driven by xdotool and captured by scrot."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import join

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.screen.desktop import Button, Desktop, Input, KeyInput, Move, Pause, Text
from harness_core.sandboxes.shell import ShellSandbox

_WIDTH, _HEIGHT = 1280, 800
# Each sandbox has its own /tmp and its own network, so this number never meets the host's.
_DISPLAY = ":0"
# Without -noreset, Xvfb forgets the pointer and the held keys whenever its last client leaves.
_START = f"""
for program in Xvfb xdotool scrot; do
    command -v $program >/dev/null || {{ echo "it needs the packages xvfb, xdotool and scrot"; exit 1; }}
done
mkdir -p -m 1777 /tmp/.X11-unix
# Only the socket file is served. An auditor's copy shares the network, and with it any other socket.
read -r _ < <(setsid Xvfb {_DISPLAY} -displayfd 1 -screen 0 {_WIDTH}x{_HEIGHT}x24 -noreset \\
    -nolisten tcp -nolisten local </dev/null 2>/tmp/.X11-unix/log) ||
    {{ tail -5 /tmp/.X11-unix/log; exit 1; }}
"""
# A server that is stopped, or that one window has grabbed, keeps its clients waiting for ever.
PATIENCE_SECONDS = 60
_SLOWEST_KEY_MS = 200
_PNG_SIGNATURE = b"\x89PNG"


async def start_screen(sandbox: ShellSandbox) -> None:
    await sandbox.housekeep(_START)
    variables = {**sandbox.environment.variables, "DISPLAY": _DISPLAY}
    sandbox.environment = replace(sandbox.environment, variables=variables)
    sandbox.desktop = Xvfb(sandbox)
    await sandbox.desktop.check()


class Xvfb(Desktop):
    width, height = _WIDTH, _HEIGHT
    settle_seconds = 0.3

    def __init__(self, sandbox: ShellSandbox) -> None:
        self._sandbox = sandbox

    async def screenshot(self) -> bytes:
        picture = await self._client("scrot --silent --pointer --overwrite - 2>/dev/null", 0)
        if not picture.startswith(_PNG_SIGNATURE):
            raise Ended(Outcome.SANDBOX_ERROR, "scrot gave no picture")
        return picture

    async def send(self, inputs: Sequence[Input]) -> None:
        words = [word for each in inputs for word in _words(each)]
        await self._client(f"LC_ALL=C.UTF-8 xdotool {join(words)}", sum(map(_most_seconds, inputs)))

    async def _client(self, command: str, seconds: float) -> bytes:
        limit = f"timeout {PATIENCE_SECONDS + seconds:.1f} env DISPLAY={_DISPLAY}"
        return await self._sandbox.housekeep(f"{limit} {command} || ! echo the screen does not answer")


def _most_seconds(each: Input) -> float:
    if isinstance(each, Text):
        return len(each.text) * _SLOWEST_KEY_MS / 1000
    return each.seconds if isinstance(each, Pause) else 0


def _words(each: Input) -> list[str]:
    match each:
        case Move(x, y):
            return ["mousemove", str(x), str(y)]
        case Button(number, down):
            return ["mousedown" if down else "mouseup", str(number)]
        case KeyInput(keysym, down):
            return ["keydown" if down else "keyup", hex(keysym)]
        case Text(text):
            return [word for run in re.findall(r"[\0-\x7f]+|.", text) for word in _typing(run)]
        case Pause(seconds):
            return ["sleep", str(seconds)]


def _typing(run: str) -> list[str]:
    """xdotool types a non-ASCII character by remapping a spare key, which needs a delay and our own Shift."""
    words = ["type", "--delay", "12" if run.isascii() else str(_SLOWEST_KEY_MS), "--args", "1", "--", run]
    return words if run.isascii() or not run.isupper() else ["keydown", "shift", *words, "keyup", "shift"]
