"""The base class for an outside agent that the user has installed as a native program."""

import shlex
from abc import abstractmethod
from typing import Any, ClassVar

import orjson
from pydantic import model_validator

from harness_core.backbones.wire import Json
from harness_core.episode import Episode
from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis import process
from harness_core.harnesses.agent_clis.outside_agent import OutsideAgent, Session, Stopped
from harness_core.harnesses.agent_clis.process import Exit, Launch
from harness_core.harnesses.agent_clis.program import Installed, Program
from harness_core.harnesses.loop import prose_of
from harness_core.messages import Reply
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import Mount

# The value for a CLI's own timeouts, which must outlast any outage. JavaScript's timers allow little more.
NO_TIMEOUT_SECONDS = 2_000_000


class AgentCli(OutsideAgent):
    """An agent CLI from npm, mounted from the host. Set `program`, and define `launch` and `failure`."""

    # Which executable to find on `PATH`, and the npm package that installs it.
    program: ClassVar[Program]
    # A CLI notices that its work is over at its next request, and only then prints its last event.
    exit_seconds = 30

    @model_validator(mode="before")
    @classmethod
    def _fix_version(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("cli_version"):
            return given
        try:
            return given | {"cli_version": cls.program.find().version}
        except BadInput:  # `plan` works without the CLI, and then assumes the tested version.
            return given | {"cli_version": cls.program.tested_version}

    @abstractmethod
    def launch(self, session: Session) -> Launch:
        """How to start the CLI so that it reads its prompt from standard input and prints JSON lines."""

    @abstractmethod
    def failure(self, last_event: Json) -> Ended | None:
        """The ending that the CLI's last JSON line reports, or `None` if it completed its work."""

    def denied_calls(self, last_event: Json) -> int:
        """How many of the model's calls its own permission checks refused."""
        return 0

    @property
    def label(self) -> str:
        return self.program.command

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

    def program_mounts(self) -> list[Mount]:
        try:
            return [Mount(self._installed().source, self._mount_point)]
        except BadInput as error:  # This can happen on another node, or after an update during the run.
            raise Ended(Outcome.SANDBOX_ERROR, str(error)) from None

    async def start(self, episode: Episode, session: Session, prompt: str) -> Exit:
        assert episode.sandbox is not None
        installed, launch = self._installed(), self.launch(session)
        executable = self._mount_point / installed.executable.relative_to(installed.source)
        line = f"exec {shlex.join([str(executable), *launch.arguments])}"
        # A prompt that starts with a slash would be read as one of the CLI's own commands.
        files = {**launch.files, "prompt": f"\n{prompt}"}
        stopped = await process.run_agent(episode.sandbox, line, launch.variables, files)
        if denied := self.denied_calls(_last_event(stopped)):
            episode.note("denied_calls", count=denied)
        return stopped

    def problem(self, stopped: Exit, last_reply: Reply | None) -> Ended | None:
        failure = self.failure(_last_event(stopped))
        was_at_work = bool(last_reply and last_reply.message.tool_calls)
        if failure is None and stopped.status == 0 and not was_at_work:
            return None
        # On SIGTERM, Codex exits with an ordinary status and says nothing.
        if failure and (failure.reason or (was_at_work and stopped.status)):
            return failure
        return Ended(failure.outcome if failure else Outcome.CRASHED, "(it gave no reason)")

    def answer_of(self, episode: Episode, stopped: Stopped) -> str:
        """The model's last reply. What the CLI itself prints is never taken for an answer."""
        assert stopped.last_reply is not None
        return prose_of(stopped.last_reply)

    @property
    def _mount_point(self) -> str:
        return f"{process.MOUNTED}/{self.program.command}"

    def _installed(self) -> Installed:
        program = self.program
        installed = program.find()
        if installed.version != self.cli_version:
            raise BadInput(
                f"This run needs `{program.command}` {self.cli_version}, but {installed.version} is on PATH. "
                f"Install it: {program.install_command(self.cli_version)}"
            )
        return installed


def _last_event(stopped: Exit) -> Json:
    try:
        event = orjson.loads(stopped.output.rstrip().rpartition("\n")[2])
    except orjson.JSONDecodeError:
        return {}
    return event if isinstance(event, dict) else {}
