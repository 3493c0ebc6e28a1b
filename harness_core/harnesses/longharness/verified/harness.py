"""`longharness_verified`: the published rules, and four checks of our own."""

from functools import partial

from harness_core.episode import Episode
from harness_core.harnesses.harness import Uses
from harness_core.harnesses.longharness.harness import LongHarness, ask
from harness_core.harnesses.longharness.verified.checks import Checks
from harness_core.harnesses.longharness.verified.context import BoundedContext
from harness_core.harnesses.longharness.verified.controller import VerifiedController
from harness_core.prompts import Prompt
from harness_core.task import Answer, World

_CHECKS = Prompt(__file__, "system.md")


class VerifiedLongHarness(Checks, LongHarness):
    """LongHarness with checks on transcription, calculations, corrections and the context's length."""

    version = 2

    def uses(self, world: World) -> Uses:
        return super().uses(world) | ({"context_window"} if self.bound_context else set())

    async def run(self, episode: Episode) -> Answer:
        controller = VerifiedController(episode, self)
        asker = BoundedContext(controller).ask if self.bound_context else partial(ask, controller)
        return await self.converse(controller, asker)

    def instructions(self, episode: Episode) -> str:
        return f"{super().instructions(episode)}\n\n{_CHECKS.render(checks=self)}".strip()
