"""The `computer` tool: one action on the sandbox's screen, answered with a screenshot."""

import asyncio
import hashlib
import shlex
from typing import Any, Literal, TypeVar

from pydantic import Field

from harness_core.episode import Episode
from harness_core.messages import Image
from harness_core.outcomes import Ended
from harness_core.sandboxes.sandbox import STEP_SECONDS, Sandbox
from harness_core.sandboxes.screen.desktop import Button, Desktop, Input, KeyInput, Move, Pause, Screen, Text
from harness_core.tools import Arguments, Refused, Shown, Tool
from harness_core.tools.computer_keys import parse_chords

ValueT = TypeVar("ValueT")

_CLICKS = {"click": 1, "double_click": 2, "triple_click": 3}
_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}
# Toolkits start a drag only after several movements with the button down.
_DRAG_STEPS = 8
_STEP = Pause(0.02)
_SAVED = "/tmp/.saved-screenshot.png"


class Look(Arguments):
    action: Literal["screenshot", "wait"]
    seconds: float = Field(1, ge=0, le=60, description="For wait.")


class Act(Look):
    action: Literal[  # type: ignore[assignment]
        "screenshot", "click", "double_click", "triple_click", "move", "drag", "scroll", "type", "keys",
        "wait", "save_screenshot",
    ]  # fmt: skip
    x: float | None = Field(None, description="With y: where to click, move to, scroll or start a drag.")
    y: float | None = None
    button: Literal["left", "middle", "right"] = "left"
    to: list[list[float]] = Field(
        [], max_length=100, description="For drag: the [x, y] points to pass, the last being where it ends."
    )
    direction: Literal["up", "down", "left", "right"] | None = Field(None, description="For scroll.")
    amount: int = Field(3, ge=1, le=100, description="For scroll: notches of the wheel.")
    text: str | None = Field(None, max_length=2000, description="For type. A line break presses Enter.")
    keys: str | None = Field(
        None,
        max_length=1000,
        description='For keys: "ctrl+s", or several in turn, "Tab Tab Enter". With the mouse: held down.',
    )
    path: str | None = Field(None, description="For save_screenshot: the PNG file to write.")


def computer_tool(episode: Episode) -> Tool[Any]:
    """The `computer` tool for the sandbox's screen. On a read-only screen, it can only look."""
    assert episode.sandbox is not None and episode.sandbox.desktop is not None
    screen = episode.sandbox.desktop
    computer = _Computer(episode, episode.sandbox, screen)
    if not isinstance(screen, Desktop):
        return Tool("computer", Look, computer.run, "Look at the live screen, now or after a wait.")
    description = (
        f"Use the screen, mouse and keyboard. Each action returns a new screenshot. {computer.space} "
        "Click in a window before you type into it."
    )
    return Tool("computer", Act, computer.run, description)


class _Computer:
    def __init__(self, episode: Episode, sandbox: Sandbox, screen: Screen) -> None:
        self._episode = episode
        self._sandbox = sandbox
        self._screen = screen
        if episode.backbone.coordinates == "pixels":
            self._extent = (screen.width, screen.height)
            self.space = (
                f"Coordinates are pixels of the {screen.width}x{screen.height} screen, from its top left."
            )
        else:
            self._extent = (1000, 1000)
            self.space = "Coordinates run from 0 to 1000 across and down the screen, from its top left."

    async def run(self, arguments: Look) -> Shown:
        inputs = self._inputs(arguments) if isinstance(arguments, Act) else []
        pictures: list[Image] = []

        async def act() -> str:
            if inputs and isinstance(self._screen, Desktop):
                await self._screen.send(inputs)
                await asyncio.sleep(self._screen.settle_seconds)
            if arguments.action == "wait":
                await asyncio.sleep(arguments.seconds)
            pictures.append(picture := Image(await self._screen.screenshot()))
            if isinstance(arguments, Act) and arguments.action == "save_screenshot":
                return await self._save(picture, _needed(arguments.path, "path"))
            return "The screen is shown."

        async def perform() -> tuple[str, dict[str, Any]]:
            try:
                return await act(), {}
            except Ended as ended:
                # The screen worked at the start. If the sandbox still does, the agent broke it, and to call
                # that missing data would give the agent another attempt.
                await self._sandbox.run("true", seconds=STEP_SECONDS)
                raise Refused(f"That failed, though the shell still works: {ended.reason}") from None

        text, _ = await self._episode.effect("computer", arguments.model_dump(exclude_unset=True), perform)
        return Shown(text, tuple(pictures))

    async def _save(self, picture: Image, path: str) -> str:
        if not path or "\0" in path:
            raise Refused("That is not a file's path. Give one such as results/screen.png.")
        await self._sandbox.write(_SAVED, picture.content)
        saved = await self._sandbox.run(f"install -D -T -m 644 -- {_SAVED} {shlex.quote(path)}", seconds=60)
        if saved.exit_code != 0:
            raise Refused(f"The screenshot was not saved: {saved.output.strip()}")
        # With the hash in the trace, a judge can tell a true capture from a picture that was drawn.
        return f"Saved to {path}, with SHA-256 {hashlib.sha256(picture.content).hexdigest()}."

    def _inputs(self, act: Act) -> list[Input]:
        if act.action in ("screenshot", "wait", "save_screenshot"):
            return []
        if act.action == "type":
            text = _needed(act.text, "text").replace("\r\n", "\n")
            if any(
                (character < " " and character not in "\n\t") or character == "\x7f" for character in text
            ):
                raise Refused("The text holds a control character. Press such keys with the action keys.")
            return [Text(text)] if text else []
        if act.action == "keys":
            chords = parse_chords(_needed(act.keys, "keys"))
            return [each for chord in chords for each in _while_held(chord, [_STEP])]
        held = [keysym for chord in parse_chords(act.keys) for keysym in chord] if act.keys else []
        start = self._point(_needed(act.x, "x"), _needed(act.y, "y"))
        return [start, _STEP, *_while_held(held, self._mouse_inputs(act, start))]

    def _mouse_inputs(self, act: Act, start: Move) -> list[Input]:
        if act.action == "scroll":
            return _clicks(_WHEEL[_needed(act.direction, "direction")], act.amount)
        button = _BUTTONS[act.button]
        if act.action != "drag":
            return _clicks(button, _CLICKS.get(act.action, 0))
        if not act.to or any(len(point) != 2 for point in act.to):
            raise Refused("A drag needs `to`, a list of [x, y] points such as [[300, 200]].")
        inputs: list[Input] = [Button(button, True), _STEP]
        for end in (self._point(*point) for point in act.to):
            for step in range(1, _DRAG_STEPS + 1):
                share = step / _DRAG_STEPS
                x, y = start.x + (end.x - start.x) * share, start.y + (end.y - start.y) * share
                inputs += [Move(round(x), round(y)), _STEP]
            start = end
        return [*inputs, Button(button, False)]

    def _point(self, x: float, y: float) -> Move:
        (across, down), width, height = self._extent, self._screen.width, self._screen.height
        if not (0 <= x <= across and 0 <= y <= down):
            raise Refused(f"({x:g}, {y:g}) is off the screen. {self.space}")
        return Move(min(round(x * width / across), width - 1), min(round(y * height / down), height - 1))


def _clicks(button: int, count: int) -> list[Input]:
    return [Button(button, True), Button(button, False), _STEP] * count


def _while_held(keysyms: list[int], inputs: list[Input]) -> list[Input]:
    return [
        *(KeyInput(key, True) for key in keysyms),
        *inputs,
        *(KeyInput(key, False) for key in reversed(keysyms)),
    ]


def _needed(value: ValueT | None, name: str) -> ValueT:
    if value is None:
        raise Refused(f"This action needs `{name}`. Call computer again with it.")
    return value
