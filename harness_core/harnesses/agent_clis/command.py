"""`harness=command`: any program as a harness, from a shell line."""

import re
import shlex
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harness_core.backbones.backbone import Backbone
from harness_core.episode import Episode
from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis import process
from harness_core.harnesses.agent_clis.installation import Installation, InstallFailed
from harness_core.harnesses.agent_clis.outside_agent import (
    DOCUMENTS,
    OutsideAgent,
    Session,
    Stopped,
    is_question,
)
from harness_core.harnesses.agent_clis.own_files import OwnFiles
from harness_core.harnesses.agent_clis.process import HOME, Exit
from harness_core.harnesses.loop import prose_of
from harness_core.messages import Reply
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import Mount
from harness_core.secrets import holds_secret
from harness_core.settings import UserPath
from harness_core.task import World

_NOT_INSTALLED = "not installed"
# Many programs report that they could not start, and still exit with 0.
_COMPLAINT = re.compile(
    r"(error|exception|fatal|usage)\s*[:\]]|\"error\"\s*:|^traceback|^curl: \(|: (command )?not found$",
    re.IGNORECASE | re.MULTILINE,
)
_ERROR_BODY = re.compile(r'\{("jsonrpc":"2\.0","id":[^,]{1,80}|"type": "error"), ?"error":.{0,2000}\}\Z')


class Command(OutsideAgent):
    """Any program as a harness. It runs in the sandbox, and finds the backbone through its environment."""

    incidental = OutsideAgent.incidental | {"files"}

    # The bash line that runs the agent in the sandbox. It gets the task on standard input, and must exit with
    # 0 unless it has called `submit`.
    command: str = Field(min_length=1)
    # A bash line that continues the agent's last conversation. If there is one, an agent that stops without
    # calling `submit` is reminded once, as the built-in harnesses are.
    resume: str | None = None
    # More environment variables for the agent. In a value, `$NAME` stands for a variable of the sandbox or
    # the gateway.
    variables: dict[str, str] = Field(default_factory=dict)
    # Your own files and folders, which the agent finds read-only in `$HARNESSGRID_FILES`. Their content is
    # part of an episode's id, and hidden files in a folder are left out.
    files: tuple[UserPath, ...] = ()
    # A bash line that installs the agent, such as `pip install NAME==1.0`. It runs once on your machine, in a
    # fresh environment that micromamba makes.
    install: str | None = None
    # Packages from conda-forge for that environment, as in `[python=3.13, ripgrep]`. It always has Python,
    # and has Node.js if `install` names `npm`, `npx` or `node`.
    needs: tuple[str, ...] = ()
    # Where the answer is if the agent does not call `submit`: on its `stdout`, or in the model's `last_reply`
    # (for a program that also prints its progress).
    answer: Literal["stdout", "last_reply"] = "stdout"
    # A sentence that tells the model how to hand in its answer to a question.
    answer_instruction: str | None = None
    # Whether the program connects to our tools at `$HARNESSGRID_MCP_URL`. With `false` it has only its own
    # tools, and cannot work on a desktop.
    mcp: bool = True
    # Which tools the agent has: its `own`, `ours` (those of `react`, over MCP) or `both`. `null` is `both`,
    # or `own` with `mcp=false`.
    tools: Literal["own", "ours", "both"] = None  # type: ignore[assignment]

    @model_validator(mode="before")
    @classmethod
    def _default_tools(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get("tools"):
            return given | {"tools": "own" if given.get("mcp") is False else "both"}
        return given

    def model_post_init(self, context: Any) -> None:
        if self.cli_version is None and self._installation:
            try:
                version = self._installation.version(retry=True)
            except InstallFailed:  # Its episodes will be missing data, and show why.
                version = _NOT_INSTALLED
            object.__setattr__(self, "cli_version", version)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.mcp and (self.tools != "own" or self.mcp_servers):
            raise ValueError(
                f"{self.name} has no MCP client (mcp=false), so it can use neither our tools nor mcp_servers"
            )
        if names := [name for name in self.variables if not name.isidentifier()]:
            raise ValueError(f"'{names[0]}' cannot be the name of a variable")
        texts = {name: getattr(self, name) for name in ("command", "resume", "install", "answer_instruction")}
        for name, value in (*texts.items(), *self.variables.items()):
            if value and holds_secret(value):
                raise ValueError(
                    f"{name} holds one of your keys, which must not enter a sandbox. Take it out: the agent "
                    "gets a token for the gateway in $OPENAI_API_KEY"
                )
        return self

    @property
    def label(self) -> str:
        return self.name

    @property
    def takes_reminder(self) -> bool:
        return self.mcp and self.resume is not None

    @property
    def spare_pythons(self) -> list[str]:
        return [f"{self._installation.mount_point}/bin/python"] if self._installation else []

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"files": self._own_files.checksums} if self.files else {})

    def works_in(self, world: World) -> bool:
        return super().works_in(world) and (self.mcp or world != "desktop")  # The screen comes over MCP.

    def check(self, backbone: Backbone, world: World) -> None:
        super().check(backbone, world)
        self._own_files  # noqa: B018 (Copying them finds a file that is missing or holds a key.)

    def check_machine(self) -> None:
        super().check_machine()
        if self._installation:
            self._installation.prepare()

    def faults(self) -> list[str]:
        failure = self._installation and self._installation.failure
        return (
            [f"{self.name} could not be installed, so its episodes cannot run: {failure}"] if failure else []
        )

    def how_to_finish(self, episode: Episode) -> str:
        if is_question(episode) and self.answer_instruction:
            return self.answer_instruction
        if self.takes_reminder:
            return super().how_to_finish(episode)
        by_tool = "If you have a tool named submit, end by calling it." if self.mcp else ""
        in_prose = f"End with the final answer. {episode.task.reply_format}" if is_question(episode) else ""
        return f"{in_prose.strip()} {by_tool}".strip()

    def program_mounts(self) -> list[Mount]:
        mounts = [self._own_files.mount] if self.files else []
        if installation := self._installation:
            try:
                folder, version = installation.ready(retry=False), installation.version(retry=False)
            except (InstallFailed, BadInput) as failure:
                raise Ended(
                    Outcome.SANDBOX_ERROR, f"`{self.name}` could not be installed: {failure}"
                ) from None
            if version != self.cli_version:
                reason = f"`{self.name}` is installed as '{version}', but this run needs '{self.cli_version}'"
                raise Ended(Outcome.SANDBOX_ERROR, reason)
            mounts.append(Mount(folder, installation.mount_point))
        return mounts

    async def start(self, episode: Episode, session: Session, prompt: str) -> Exit:
        assert episode.sandbox is not None
        if not (line := session.continued and self.resume):
            line, prompt = self.command, f"{prompt}\n\n{session.instructions}"
        script = [f"export {name}={_with_variables(value)}" for name, value in self.variables.items()]
        script += [self._installation.shell_set_up] if self._installation else []
        script += ["set -o pipefail", f"eval {shlex.quote(line)}"]
        variables = self._gateway_variables(episode, session)
        return await process.run_agent(
            episode.sandbox, "\n".join(script), variables, {"prompt": f"{prompt}\n"}
        )

    def problem(self, stopped: Exit, last_reply: Reply | None) -> Ended | None:
        if stopped.status == 0:
            return None
        return Ended(Outcome.CRASHED, process.brief(stopped.output)[-300:] or " ")

    def worked_without_model(self, episode: Episode, stopped: Exit) -> bool:
        output = process.plain(stopped.output)
        if self.answer == "last_reply" or (is_question(episode) and not output):
            return False
        return not _COMPLAINT.search(f"{output}\n{process.plain(stopped.errors)}")

    def answer_of(self, episode: Episode, stopped: Stopped) -> str:
        if self.answer == "last_reply" and stopped.last_reply:
            return prose_of(stopped.last_reply)
        answer = process.plain(stopped.output)
        # A task in a sandbox is judged by what the agent leaves there.
        if not answer and is_question(episode):
            raise Ended(Outcome.NO_ANSWER, f"`{self.name}` printed no answer")
        # curl prints the body of an error and exits with 0, as after a `submit` that was not valid JSON.
        if is_question(episode) and _ERROR_BODY.search(answer):
            reason = f"`{self.name}` printed an error of the gateway as its answer: {process.brief(answer)}"
            raise Ended(Outcome.CRASHED, reason)
        return answer

    def _gateway_variables(self, episode: Episode, session: Session) -> dict[str, str]:
        variables = {
            "OPENAI_BASE_URL": session.base_url,
            "OPENAI_API_BASE": session.base_url,
            "OPENAI_API_KEY": session.token,
            "ANTHROPIC_BASE_URL": session.url,
            "ANTHROPIC_API_KEY": session.token,
            "HARNESSGRID_MCP_URL": session.mcp_url,
            "HARNESSGRID_MODEL": session.model,
            "HARNESSGRID_HOME": HOME,
            "HARNESSGRID_CONTEXT_WINDOW": str(session.backbone.window or 0),
            "HARNESSGRID_MAX_OUTPUT_TOKENS": str(session.reply_tokens),
        }
        if episode.corpus and self.tools != "ours":
            variables["HARNESSGRID_DOCUMENTS"] = DOCUMENTS
        if self.files:
            variables["HARNESSGRID_FILES"] = self._own_files.mount.target
        return variables

    @cached_property
    def _own_files(self) -> OwnFiles:
        return OwnFiles.of(self.files)

    @cached_property
    def _installation(self) -> Installation | None:
        if not (self.install or self.needs):
            return None
        return Installation(self.install or "", self.needs, self._own_files)


def _with_variables(value: str) -> str:
    """Quotes the value as one shell word, in which `$NAME` is expanded and nothing else is special."""
    parts = re.split(r"(\$[A-Za-z_]\w*)", value)
    return "".join(f'"{part}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts))
