"""All that the agent CLIs have in common. One more CLI is a subclass that says how to start it."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pydantic import model_validator

from harness_core.backbones.backbone import Backbone
from harness_core.episode import Episode
from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis import process
from harness_core.harnesses.agent_clis.metered_work import MeteredWork
from harness_core.harnesses.agent_clis.process import Exit, Launch
from harness_core.harnesses.agent_clis.program import Installed, Program
from harness_core.harnesses.gateway.bridges import Json
from harness_core.harnesses.gateway.server import Gateway
from harness_core.harnesses.harness import EVERYWHERE, Agent, Uses
from harness_core.harnesses.loop import REMINDER, prose_of
from harness_core.harnesses.mcp_harness import McpHarness
from harness_core.harnesses.react import question_message
from harness_core.harnesses.sandbox_tools import desktop_tools
from harness_core.messages import Reply
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.sandboxes.sandbox import Mount, Sandbox
from harness_core.sandboxes.tunnel.ports import Tunnel, tunnel_to_host
from harness_core.task import Answer, World
from harness_core.tools import Finish, Tool
from harness_core.tools.submit import Submit, submit

DOCUMENTS = "/documents"
# For a CLI's own timeouts, which must outlast any outage. JavaScript's timers go no further.
NO_TIMEOUT_SECONDS = 2_000_000
_INSTRUCTIONS = Prompt(__file__, "instructions.md")
# Once the work is over, a CLI exits at its next request. Ending it sooner would also end the
# servers that it started for the task.
_EXIT_SECONDS = 30
_GO_ON = (
    "The program that runs your tools was killed, by a command of yours or for lack of memory, and has been "
    "started again. Your last calls may not have finished. Go on with the task:\n\n"
)


@dataclass(frozen=True)
class Session:
    """What a CLI is told when it starts."""

    url: str
    token: str
    backbone: Backbone
    # Added to its own system prompt.
    instructions: str
    own_tools: bool
    # It goes on with the conversation that it had.
    continued: bool = False


class AgentCli(McpHarness, Agent):
    worlds = frozenset({"corpus", "shell", "desktop"})
    prompts = (_INSTRUCTIONS,)
    program: ClassVar[Program]

    # By default the installed one, fixed at launch: these programs update themselves.
    cli_version: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _fix_version(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("cli_version"):
            return given
        try:
            return given | {"cli_version": cls.program.find().version}
        except BadInput:  # A plan needs no CLI, and is then for the version that we would say to install.
            return given | {"cli_version": cls.program.tested_version}

    @abstractmethod
    def launch(self, session: Session) -> Launch:
        """How to start it, reading its prompt from standard input and printing a JSON event a line."""

    @abstractmethod
    def failure(self, last_event: Json) -> Ended | None:
        """`None` if the event says that it completed its work."""

    def uses(self, world: World) -> Uses:
        return EVERYWHERE | {"tool_calls", "context_window", "sandbox"}

    def check_machine(self) -> None:
        super().check_machine()
        self._installed()

    def warnings(self) -> list[str]:
        program, version = self.program, self.cli_version
        if version == program.tested_version:
            return []
        return [
            f"`{program.command}` {version} is untested. For the tested version: {program.install_command()}"
        ]

    def mounts(self, episode: Episode) -> list[Mount]:
        try:
            installed = self._installed()
        except BadInput as error:  # On another node, or after an update during the run.
            raise Ended(Outcome.SANDBOX_ERROR, str(error)) from None
        mounts = [Mount(installed.source, self._mount_point)]
        return [*mounts, Mount(episode.corpus.text_folder(), DOCUMENTS)] if episode.corpus else mounts

    async def run(self, episode: Episode) -> Answer:
        instructions = _INSTRUCTIONS.render(
            documents=episode.corpus and DOCUMENTS, has_user=bool(episode.ask_user), budget=episode.budget
        )
        result = await self._work(episode, instructions, [Tool("submit", Submit, submit)], "submit", True)
        answer: Answer = result.value if isinstance(result, Finish) else Answer(prose_of(result))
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
        if world_tools and episode.corpus:
            instructions += f"\n\nThe documents are read-only text files in {DOCUMENTS}."
        result = await self._work(episode, instructions, tools, finish, world_tools)
        if isinstance(result, Finish):
            return result.value
        raise Ended(Outcome.NO_ANSWER, f"{finish} was not called")

    async def _work(
        self, episode: Episode, instructions: str, tools: Sequence[Tool[Any]], finish: str, own_tools: bool
    ) -> Finish[Any] | Reply:
        """The first `Finish`, or else the reply with which the model stopped in spite of a reminder."""
        sandbox = episode.sandbox
        assert sandbox is not None
        async with AsyncExitStack() as stack:
            if own_tools:
                tools = await stack.enter_async_context(
                    self.with_mcp_tools(episode, [*desktop_tools(episode), *tools])
                )
            gateway = Gateway(MeteredWork(episode, tools, finish, own_tools))
            port = await stack.enter_async_context(gateway.listening())
            await stack.enter_async_context(process.fresh_home(sandbox))
            tunnel = await stack.enter_async_context(tunnel_to_host(sandbox, port))
            episode.note(
                "agent_cli",
                program=self.program.command,
                version=self.cli_version,
                sandbox=type(sandbox).__name__,
                network=await process.has_network(sandbox),
            )
            session = Session(
                f"http://127.0.0.1:{tunnel.port}", gateway.token, episode.backbone, instructions, own_tools
            )
            prompt = task = question_message(episode).text
            reminder = REMINDER.format(finish=finish)
            while True:
                turns_before = episode.used.turns
                result = await self._converse(sandbox, gateway, tunnel, session, prompt)
                if result is None:
                    episode.note("agent_cli_restarted")
                    tunnel = await stack.enter_async_context(tunnel_to_host(sandbox, port))
                    session = replace(session, url=f"http://127.0.0.1:{tunnel.port}", continued=True)
                    prompt = _GO_ON + task  # It may have died before it saved its history.
                    continue
                ignored_reminder = prompt == reminder and episode.used.turns <= turns_before + 1
                if isinstance(result, Finish) or ignored_reminder or episode.turns_left == 0:
                    return result
                session, prompt = replace(session, continued=True), reminder

    async def _converse(
        self, sandbox: Sandbox, gateway: Gateway, tunnel: Tunnel, session: Session, prompt: str
    ) -> Finish[Any] | Reply | None:
        """Runs the CLI until it exits. The text that it reports is never taken for an answer."""
        gateway.latest = None
        cli = asyncio.create_task(process.run_cli(sandbox, self._executable, self.launch(session), prompt))
        either: list[asyncio.Future[Any]] = [cli, gateway.ending]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([cli], timeout=_EXIT_SECONDS)
        finally:
            cli.cancel()
            await asyncio.gather(cli, return_exceptions=True)
        ending = gateway.ending.result() if gateway.ending.done() else gateway.latest
        if isinstance(ending, Exception):
            raise ending
        if isinstance(ending, Finish):
            return ending
        return await self._last_reply(sandbox, tunnel, ending, cli.result())

    async def _last_reply(
        self, sandbox: Sandbox, tunnel: Tunnel, reply: Reply | None, stopped: Exit
    ) -> Reply | None:
        """`None` if the CLI was killed at work.

        The model may have done that, so it goes on from there: missing data would be a second attempt.
        """
        failure = self.failure(stopped.event)
        if reply:
            if not await process.home_is_whole(sandbox):
                raise Ended(Outcome.NO_ANSWER, "a command removed the CLI's files or filled its disk")
            if failure is None and stopped.status == 0 and not reply.message.tool_calls:
                return reply
            # This is how Codex exits on SIGTERM.
            left_silently = reply.message.tool_calls and stopped.status and failure and not failure.reason
            if left_silently or (stopped.status or 0) > 128 or not tunnel.is_open:
                return None
        said = process.brief(f"{stopped.errors} {failure.reason if failure else ''}")
        raise Ended(
            failure.outcome if failure else Outcome.CRASHED,
            f"`{self.program.command}` stopped early, with status {stopped.status}: {said}",
        )

    @property
    def _mount_point(self) -> str:
        return f"{process.MOUNTED}/{self.program.command}"

    @property
    def _executable(self) -> str:
        installed = self._installed()
        return str(self._mount_point / installed.executable.relative_to(installed.source))

    def _installed(self) -> Installed:
        program = self.program
        installed = program.find()
        if installed.version != self.cli_version:
            raise BadInput(
                f"This run needs `{program.command}` {self.cli_version}, but {installed.version} is on PATH. "
                f"Install it: {program.install_command(self.cli_version)}"
            )
        return installed
