"""A sandbox's screen, mouse and keyboard."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Move:
    x: int
    y: int


@dataclass(frozen=True)
class Button:
    # As X11 counts them: 1 to 3 from the left, then the wheel.
    number: int
    down: bool


@dataclass(frozen=True)
class KeyInput:
    keysym: int
    down: bool


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Pause:
    seconds: float


Input = Move | Button | KeyInput | Text | Pause


class Screen(ABC):
    """A screen that can be captured. Its own failures raise `Ended(Outcome.SANDBOX_ERROR, ...)`."""

    width: int
    height: int

    @abstractmethod
    async def screenshot(self) -> bytes:
        """A PNG file of the whole screen."""


class Desktop(Screen):
    # How long its programs are given to redraw after an input.
    settle_seconds: float

    @abstractmethod
    async def send(self, inputs: Sequence[Input]) -> None: ...

    async def check(self) -> None:
        """Tests the desktop before the agent starts. A screen that breaks later is the agent's doing."""
        await self.send([Pause(0)])
        await self.screenshot()


class View(Screen):
    """A live screen without its mouse and keyboard, for an auditor."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self.width, self.height = screen.width, screen.height

    async def screenshot(self) -> bytes:
        return await self._screen.screenshot()


def view_of(screen: Screen | None) -> View | None:
    return None if screen is None else View(screen)
