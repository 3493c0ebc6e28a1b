"""Harbor's task folders: task.toml, instruction.md, environment/, tests/ and solution/."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from harness_core.errors import BadInput
from harness_core.sandboxes.sandbox import Environment, TaskServer
from harness_core.secrets import keep_secret

_CANARY_LINES = re.compile(
    r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.I
)
_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}

NetworkMode = Literal["public", "no-network", "allowlist"]


class _Table(BaseModel):
    """A table of task.toml. Unknown keys are ignored, as they are in Harbor."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class AgentTable(_Table):
    timeout_sec: PositiveFloat | None = None
    user: str | None = None
    network_mode: NetworkMode | None = None


class Verifier(AgentTable):
    timeout_sec: PositiveFloat = 600
    env: dict[str, str] = Field(default_factory=dict)
    environment_mode: Literal["shared", "separate"] | None = None
    environment: dict[str, Any] | None = None


class SolutionTable(_Table):
    env: dict[str, str] = Field(default_factory=dict)


class Healthcheck(_Table):
    command: str
    interval_sec: NonNegativeFloat = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: NonNegativeFloat = 0
    start_interval_sec: NonNegativeFloat = 5
    retries: NonNegativeInt = 3


class ServerTable(_Table):
    """An MCP server."""

    name: str
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    headers: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        needed = "command" if self.transport == "stdio" else "url"
        if not getattr(self, needed):
            raise ValueError(f"the transport {self.transport} needs a {needed}")
        return self

    def server(self, passed: Collection[str]) -> TaskServer:
        def value_of(variable: re.Match[str]) -> str:
            return fill_variables({"": variable[0]}, passed)[""]

        headers = {name: re.sub(r"\$\{[^}]+\}", value_of, value) for name, value in self.headers.items()}
        transport = "streamable-http" if self.transport == "http" else self.transport
        return TaskServer(self.name, transport, self.url, self.command, self.args, headers)


class MachineTable(_Table):
    docker_image: str | None = None
    build_timeout_sec: PositiveFloat = 600
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    gpus: NonNegativeInt = 0
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    env: dict[str, str] = Field(default_factory=dict)
    network_mode: NetworkMode = "public"
    healthcheck: Healthcheck | None = None
    os: str = "linux"
    mcp_servers: tuple[ServerTable, ...] = ()
    skills_dir: str | None = None
    tpu: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_older_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        implied: dict[str, Any] = {}
        if not isinstance(allowed := table.get("allow_internet", True), bool):
            raise ValueError("allow_internet must be true or false, without quotes")
        implied["network_mode"] = "public" if allowed else "no-network"
        if "memory" in table:
            if not (size := re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMG])\s*", str(table["memory"]).upper())):
                raise ValueError('memory must be a size such as "2G" or "512M"')
            implied["memory_mb"] = int(float(size[1]) * _MEGABYTES[size[2]])
        return implied | table


class Artifact(_Table):
    source: str
    exclude: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, entry: Any) -> Any:
        return {"source": entry} if isinstance(entry, str) else entry


class StepTable(_Table):
    """One instruction and its verifier. A task without [[steps]] has one, with no name."""

    name: Annotated[str, Field(pattern=r"^(\w[\w.-]*)?$")] = ""
    agent: AgentTable = AgentTable()
    verifier: Verifier = Verifier()
    healthcheck: Healthcheck | None = None
    artifacts: tuple[Artifact, ...] = ()
    # The later steps are skipped if a reward is below this.
    min_reward: dict[str, float] = Field(default_factory=dict)

    @field_validator("min_reward", mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"reward": value}


class TaskToml(_Table):
    metadata: dict[str, Any] = Field(default_factory=dict)
    agent: AgentTable = AgentTable()
    verifier: Verifier = Verifier()
    solution: SolutionTable = SolutionTable()
    environment: MachineTable = MachineTable()
    artifacts: tuple[Artifact, ...] = ()
    steps: tuple[StepTable, ...] = ()
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"


@dataclass(frozen=True)
class HarborTask:
    folder: Path
    file: TaskToml
    # The steps, with the task's settings filled in wherever a step sets none.
    steps: tuple[StepTable, ...]
    instructions: tuple[str, ...]
    # False for a task that runs on any machine with bash and Python, whatever its Dockerfile says.
    needs_its_image: bool = True

    @property
    def has_dockerfile(self) -> bool:
        return self.needs_its_image and (self.folder / "environment" / "Dockerfile").is_file()

    @property
    def compose_file(self) -> Path | None:
        return min((self.folder / "environment").glob("docker-compose.y*ml"), default=None)

    def compose_variables(self, passed: Collection[str] = ()) -> dict[str, str]:
        """Returns the variables that Harbor offers to a Compose file, plus the host's that `passed` names."""
        variables = {name: os.environ[name] for name in passed if name in os.environ}
        for value in variables.values():
            keep_secret(value)
        # These are empty because the sandbox sets the limits itself, and defaults to the task's image.
        variables |= {"CPUS": "", "MEMORY": "", "MAIN_IMAGE_NAME": "", "PREBUILT_IMAGE_NAME": ""}
        for logs in ("verifier", "agent", "artifacts"):
            name = logs.upper() + "_LOGS" * (logs != "artifacts")
            variables |= {f"ENV_{name}_PATH": f"/logs/{logs}", f"HOST_{name}_PATH": f"{logs}-logs"}
        return variables | {"CONTEXT_DIR": ".", "TEST_DIR": "/tests"}

    def with_limits(self, cpus: float | None, memory_mb: int | None, time_factor: float) -> Self:
        """The task with the user's limits in place of its own."""

        def slower(table: AgentTable) -> AgentTable:
            return table.model_copy(
                update={"timeout_sec": table.timeout_sec and table.timeout_sec * time_factor}
            )

        own = self.file.environment
        machine = own.model_copy(
            update={
                "cpus": cpus or own.cpus,
                "memory_mb": memory_mb or own.memory_mb,
                "build_timeout_sec": own.build_timeout_sec * time_factor,
            }
        )
        steps = tuple(
            step.model_copy(update={"agent": slower(step.agent), "verifier": slower(step.verifier)})
            for step in self.steps
        )
        return replace(self, file=self.file.model_copy(update={"environment": machine}), steps=steps)

    @property
    def environment(self) -> Environment:
        """The task's environment without its variables, which may come from the host later."""
        machine = self.file.environment
        return Environment(
            image=machine.docker_image,
            build_context=self.folder / "environment" if self.has_dockerfile else None,
            compose_file=self.compose_file,
            compose_variables=self.compose_variables() if self.compose_file else {},
            workdir=machine.workdir,
            user=self.file.agent.user,
            build_seconds=machine.build_timeout_sec,
            network=machine.network_mode == "public",
            cpus=machine.cpus,
            memory_mb=machine.memory_mb,
            gpus=machine.gpus,
        )

    def folders(self, step: StepTable, name: str) -> list[Path]:
        """The task's folder of this name and then the step's, where they exist."""
        places = [self.folder, self.folder / "steps" / step.name] if step.name else [self.folder]
        return [place / name for place in places if (place / name).is_dir()]

    def script(self, step: StepTable, folder: str, name: str) -> Path | None:
        scripts = (place / name for place in reversed(self.folders(step, folder)))
        return next((script for script in scripts if script.is_file()), None)

    def unsupported(self) -> str | None:
        """Names the features that the task needs for a valid score, but that no sandbox here supports."""
        machine = self.file.environment
        modes = {part.network_mode for step in self.steps for part in (step.agent, step.verifier)}
        asked = {
            f"the system '{machine.os}'": machine.os.lower() != "linux",
            "a TPU": machine.tpu,
            "a list of allowed hosts": machine.network_mode == "allowlist",
            "a network that changes during the trial": modes - {None, machine.network_mode},
            "a user that changes between steps": any(
                step.agent.user != self.file.agent.user for step in self.steps
            ),
            "a separate machine for its verifier": any(
                step.verifier.environment_mode == "separate" or step.verifier.environment
                for step in self.steps
            ),
        }
        return " and ".join(name for name, is_asked in asked.items() if is_asked) or None


def read_task(folder: Path) -> HarborTask:
    try:
        file = TaskToml.model_validate(tomllib.loads(_text(folder / "task.toml")))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{folder / 'task.toml'} is not valid TOML: {error}") from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise BadInput(f"{folder / 'task.toml'}: {'; '.join(problems)}") from None
    steps = tuple(_completed(step, file) for step in file.steps or [StepTable()])
    places = [folder / "steps" / step.name if step.name else folder for step in steps]
    return HarborTask(folder, file, steps, tuple(_instruction(place / "instruction.md") for place in places))


def _completed(step: StepTable, file: TaskToml) -> StepTable:
    verifier = step.verifier.model_dump(exclude_unset=True) | {"env": file.verifier.env | step.verifier.env}
    return step.model_copy(
        update={
            "agent": file.agent.model_copy(update=step.agent.model_dump(exclude_unset=True)),
            "verifier": file.verifier.model_copy(update=verifier),
            "artifacts": file.artifacts + step.artifacts,
        }
    )


def _instruction(path: Path) -> str:
    if not (text := _CANARY_LINES.sub("", _text(path), count=1)).strip():
        raise BadInput(f"{path} is empty.")
    return text


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None


def fill_variables(table: Mapping[str, str], passed: Collection[str]) -> dict[str, str]:
    """Expands `${NAME}` and `${NAME:-default}`. The host's value is used only if `passed` names it."""
    filled = dict(table)
    for key, value in table.items():
        if template := _HOST_VARIABLE.fullmatch(value):
            name, default = template.groups()
            if name in passed and name in os.environ:
                filled[key] = os.environ[name]
                keep_secret(filled[key])
            elif default is not None:
                filled[key] = default
            elif name in passed:
                raise BadInput(f"it needs the variable {name}, which is not set.")
            else:
                raise BadInput(
                    f"it asks for the host's {name}. To pass it to the task, add 'sandbox.pass_env=[{name}]'."
                )
    return filled
