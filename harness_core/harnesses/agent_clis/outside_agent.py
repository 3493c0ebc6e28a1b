"""A program that runs in the episode's sandbox, and reaches the backbone and our tools through a gateway."""

from __future__ import annotations

import asyncio
import signal
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from harness_core.backbones.backbone import Backbone
from harness_core.episode import Episode
from harness_core.harnesses.agent_clis import process
from harness_core.harnesses.agent_clis.process import Exit
from harness_core.harnesses.gateway.address import Address
from harness_core.harnesses.gateway.work import MeteredWork, Turn
from harness_core.harnesses.harness import EVERYWHERE, ON_A_CORPUS, Agent, Uses
from harness_core.harnesses.loop import REMINDER
from harness_core.harnesses.mcp_harness import McpHarness
from harness_core.harnesses.react import question_message, world_tools_of
from harness_core.harnesses.sandbox_tools import desktop_tools
from harness_core.messages import Reply
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.sandboxes.sandbox import HOST_ARCHITECTURE, Mount
from harness_core.sandboxes.tunnel.ports import tunnel_to_host
from harness_core.task import Answer, World
from harness_core.tools import Finish, Tool
from harness_core.tools.submit import Submit, submit

if TYPE_CHECKING:
    from harness_core.harnesses.gateway.server import Gateway

DOCUMENTS = "/documents"
_INSTRUCTIONS = Prompt(__file__, "instructions.md")
_GO_ON = (
    "The program that runs your tools was killed, by a command of yours or for lack of memory, and has been "
    "started again. Your last calls may not have finished. Go on with the task:\n\n"
)
_MOST_RESTARTS = 10
# The statuses that a shell gives to a program that was killed. Other signals mean that it crashed.
_KILLED = {128 + each for each in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)}


@dataclass(frozen=True)
class Session(Address):
    """What an outside agent is told when it starts, beside the address of its gateway."""

    # The model behind the gateway. Read its `window` to configure the agent.
    backbone: Backbone
    # The instructions that a built-in harness would have in its system prompt.
    instructions: str
    # Whether the agent may use its own tools. If not, it has only ours.
    own_tools: bool
    # Whether the agent should continue its previous conversation.
    continued: bool = False

    @property
    def reply_tokens(self) -> int:
        """How much of the context window the agent should keep free for a reply, or 0 if that is unknown."""
        return self.backbone.max_output_tokens or (self.backbone.window or 0) // 8


@dataclass(frozen=True)
class Stopped:
    """A program that exited in good order, without finishing through a tool."""

    # `None` if it never called the model.
    last_reply: Reply | None
    output: str


def is_question(episode: Episode) -> bool:
    """Whether the answer is graded, and not what the agent leaves in the sandbox."""
    return bool(episode.corpus or episode.is_closed_book)


class OutsideAgent(McpHarness, Agent):
    worlds = frozenset({"closed_book", "corpus", "shell", "desktop"})
    # How long the program has to exit by itself once its work is over, before it is killed.
    exit_seconds: ClassVar[float] = 2

    # Which tools the agent has: its `own`, `ours` (those of `react`, over MCP) or `both`.
    tools: Literal["own", "ours", "both"] = "own"
    # The program's version, which is part of an episode's id. `null` takes the installed version; if you give
    # one, any other is refused.
    cli_version: str | None = None

    @property
    @abstractmethod
    def label(self) -> str:
        """The program's name in messages."""

    @abstractmethod
    def program_mounts(self) -> list[Mount]: ...

    @abstractmethod
    async def start(self, episode: Episode, session: Session, prompt: str) -> Exit:
        """Runs the program until it exits."""

    @abstractmethod
    def problem(self, stopped: Exit, last_reply: Reply | None) -> Ended | None:
        """The failure that the program reports, if any. An empty reason means it was probably killed."""

    @abstractmethod
    def answer_of(self, episode: Episode, stopped: Stopped) -> str: ...

    def worked_without_model(self, episode: Episode, stopped: Exit) -> bool:
        """Whether a program that exited in good order with no model call has really done its work."""
        return False

    @property
    def takes_reminder(self) -> bool:
        """Whether it is told to go on when it stops without calling the tool that finishes."""
        return True

    @property
    def spare_pythons(self) -> list[str]:
        """Paths of mounted Python interpreters, which can run the relay in an image that has none."""
        return []

    def how_to_finish(self, episode: Episode) -> str:
        return (
            "When you have the answer, call submit."
            if is_question(episode)
            else "When it is done, call submit."
        )

    def uses(self, world: World) -> Uses:
        ours = ON_A_CORPUS if world == "corpus" and self.tools != "own" else Uses()
        return EVERYWHERE | ours | {"tool_calls", "context_window", "sandbox"}

    def mounts(self, episode: Episode) -> list[Mount]:
        mounts = self.program_mounts()
        if episode.corpus and self.tools != "ours":
            mounts.append(Mount(episode.corpus.text_folder(), DOCUMENTS))
        return mounts

    async def run(self, episode: Episode) -> Answer:
        instructions = _INSTRUCTIONS.render(
            documents=episode.corpus and self.tools != "ours" and DOCUMENTS,
            searching=episode.corpus and self.tools != "own",
            is_question=is_question(episode),
            has_user=bool(episode.ask_user),
            how_to_finish=self.how_to_finish(episode),
            budget=episode.budget,
        )
        result = await self._work(episode, instructions, [Tool("submit", Submit, submit)], "submit", True)
        answer: Answer = (
            result.value if isinstance(result, Finish) else Answer(self.answer_of(episode, result))
        )
        return answer

    async def work(
        self,
        episode: Episode,
        instructions: str,
        tools: Sequence[Tool[Any]],
        finish: str,
        *,
        world_tools: bool,
    ) -> Any:
        if world_tools and episode.corpus and self.tools != "ours":
            instructions += f"\n\nThe documents are read-only text files in {DOCUMENTS}."
        result = await self._work(episode, instructions, tools, finish, world_tools)
        if isinstance(result, Finish):
            return result.value
        raise Ended(Outcome.NO_ANSWER, f"{finish} was not called")

    async def _work(
        self, episode: Episode, instructions: str, tools: Sequence[Tool[Any]], finish: str, world_tools: bool
    ) -> Finish[Any] | Stopped:
        from harness_core.harnesses.gateway.server import Gateway  # It loads aiohttp.

        sandbox = episode.sandbox
        assert sandbox is not None
        if sandbox.architecture != HOST_ARCHITECTURE and self.program_mounts():
            raise Ended(
                Outcome.SANDBOX_ERROR,
                f"{self.name} is built for {HOST_ARCHITECTURE} and cannot load in the task's image, which is "
                f"for {sandbox.architecture}. Run these tasks on a machine of that architecture.",
            )
        own_tools = world_tools and self.tools != "ours"
        async with AsyncExitStack() as stack:
            if world_tools:
                ours = desktop_tools(episode) if self.tools == "own" else world_tools_of(episode)
                tools = await stack.enter_async_context(self.with_mcp_tools(episode, [*ours, *tools]))
            most_calls = episode.budget.tool_calls
            gateway = Gateway(
                MeteredWork(episode, tools, finish=finish, own_tools=own_tools, most_calls=most_calls)
            )
            port = (await stack.enter_async_context(gateway.listening())).getsockname()[1]
            await stack.enter_async_context(process.fresh_home(sandbox))
            episode.note(
                "agent_cli",
                program=self.label,
                version=self.cli_version,
                sandbox=type(sandbox).__name__,
                network=await process.has_network(sandbox),
            )
            prompt = task = question_message(episode).text
            reminder, restarts = REMINDER.format(finish=finish), 0
            while True:
                turns_before = episode.used.turns
                async with tunnel_to_host(sandbox, port, self.spare_pythons) as tunnel:
                    address, continued = gateway.address(tunnel.port), prompt != task
                    session = Session(
                        address.url, address.token, episode.backbone, instructions, own_tools, continued
                    )
                    stopped = await self._converse(episode, gateway, session, prompt)
                    was_cut_off = not tunnel.is_open
                await gateway.let_calls_return()
                result = await self._result(episode, gateway, stopped, was_cut_off)
                if result is None:
                    if (restarts := restarts + 1) > _MOST_RESTARTS:
                        raise Ended(Outcome.NO_ANSWER, f"`{self.label}` was killed {restarts} times")
                    episode.note("agent_cli_restarted")
                    prompt = _GO_ON + task  # It may have died before it saved its history.
                    continue
                ignored_reminder = prompt == reminder and episode.used.turns <= turns_before + 1
                if (
                    isinstance(result, Finish)
                    or result.last_reply is None
                    or ignored_reminder
                    or episode.turns_left == 0
                    or not self.takes_reminder
                ):
                    return result
                prompt = reminder

    async def _converse(
        self, episode: Episode, gateway: Gateway, session: Session, prompt: str
    ) -> Exit | None:
        """Runs the program until it exits, or until the gateway has ended its work."""
        assert episode.sandbox is not None
        gateway.latest = None
        program = asyncio.create_task(self.start(episode, session, prompt))
        either: list[asyncio.Future[Any]] = [program, gateway.ending]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not gateway.ending.done():
                return program.result()
            # Some programs would retry for minutes. Cancelling would also end the servers that they started.
            if (await asyncio.wait([program], timeout=self.exit_seconds))[1]:
                await process.end_agent(episode.sandbox)
                await asyncio.wait([program], timeout=self.exit_seconds + 30)
            return None
        finally:
            program.cancel()
            await asyncio.gather(program, return_exceptions=True)

    async def _result(
        self, episode: Episode, gateway: Gateway, stopped: Exit | None, was_cut_off: bool
    ) -> Finish[Any] | Stopped | None:
        """What one run of the program came to, or `None` if it was killed and must be restarted.

        The model may have killed it. Calling that missing data would give the model a second attempt.
        """
        if gateway.ending.done():
            ending = gateway.ending.result()
            if isinstance(ending, Finish):
                return ending
            raise ending
        assert stopped is not None and episode.sandbox is not None
        latest = gateway.latest
        if isinstance(latest, Ended) and latest.outcome.is_final:
            raise latest
        problem = self.problem(stopped, latest.reply if isinstance(latest, Turn) else None)
        if latest:
            if not await process.home_is_whole(episode.sandbox):
                raise Ended(Outcome.NO_ANSWER, "a command removed the agent's files or filled its disk")
            if was_cut_off or stopped.status in _KILLED or (problem and not problem.reason):
                return None
            if isinstance(latest, Turn) and problem is None:
                return Stopped(latest.reply, stopped.output)
            if isinstance(latest, Turn) and latest.mistake:
                raise Ended(Outcome.NO_ANSWER, f"{latest.mistake}, and `{self.label}` gave up")
        elif not (problem or episode.used.turns) and self.worked_without_model(episode, stopped):
            return Stopped(None, stopped.output)
        if isinstance(latest, Ended):
            how, outcome = f"stopped after a failed request ({latest.reason})", latest.outcome
        else:
            how = "stopped early" if latest else "stopped early, before any model call"
            outcome = problem.outcome if problem else Outcome.CRASHED
        said = process.brief(f"{stopped.errors} {problem.reason if problem else stopped.output}")
        raise Ended(outcome, f"`{self.label}` {how}, with status {stopped.status}: {said or 'no output'}")
