"""Reads a task's Compose file, in which the agent's own container is the service `main`.

Only the keys declared here are accepted. Compose itself would also let a downloaded task mount the host's
files, read its variables and publish ports on it.
"""

import graphlib
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from harness_core.errors import BadInput
from harness_core.sandboxes.variables import substituted

MAIN = "main"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
# A service may add these capabilities freely, since they reach nothing outside its container.
_HARMLESS_CAPABILITIES = """
    AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID IPC_LOCK KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID
    SYS_CHROOT SYS_PTRACE
"""


class _Loader(yaml.SafeLoader):
    """Keeps scalars as text. By PyYAML's older rules, `yes` would become True and `3.10` would become 3.1."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _pairs(value: Any) -> Any:
    """Turns a list of `NAME=value` into a mapping, in which a bare `NAME` has the value `None`."""
    if not isinstance(value, list):
        return value or {}
    return {name: text if sign else None for name, sign, text in (str(each).partition("=") for each in value)}


def _by_name(value: Any) -> Any:
    """Turns a list of names, or a mapping with empty entries, into a mapping from names to settings."""
    if isinstance(value, list):
        return {str(name): {} for name in value}
    return {name: each or {} for name, each in value.items()} if isinstance(value, dict) else value or {}


def _host_lines(value: Any) -> Any:
    lines = [f"{name}:{address}" for name, address in value.items()] if isinstance(value, dict) else value
    return [str(line).replace("=", ":", 1) for line in _listed(lines)]


def _seconds(text: Any) -> float:
    if not re.fullmatch(r"([\d.]+(us|ms|s|m|h))+", str(text)):
        raise ValueError("must be a duration such as 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([a-z]+)", text))


def _inside(path: Path, info: ValidationInfo) -> Path:
    assert info.context
    folder: Path = info.context["folder"]
    if str(path).startswith("~") or not (found := (folder / path).resolve()).is_relative_to(folder):
        raise ValueError(f"{path} lies outside the task's folder {folder.name}/")
    return found


Words = Annotated[
    list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]
Texts = Annotated[list[str], BeforeValidator(_listed)]
Pairs = Annotated[dict[str, str | None], BeforeValidator(_pairs)]
Seconds = Annotated[float, BeforeValidator(_seconds)]
TaskPath = Annotated[Path, AfterValidator(_inside)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    # Keys that change nothing that an agent or a verifier can see.
    ignored: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_any_form(cls, given: Any) -> Any:
        given = cls.long_form(given) if isinstance(given, str) else given
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if key not in cls.ignored and str(key)[:2] != "x-"}

    @classmethod
    def long_form(cls, text: str) -> Any:
        """The mapping that a string stands for, where Compose allows a string in its place."""
        return text


class Build(_Part):
    context: TaskPath = Field(Path(), validate_default=True)
    dockerfile: Path | None = None
    args: Pairs = Field(default_factory=dict)
    target: str | None = None

    @classmethod
    def long_form(cls, text: str) -> Any:
        return {"context": text}

    @model_validator(mode="after")
    def _dockerfile_is_the_tasks(self, info: ValidationInfo) -> Self:
        if self.dockerfile:
            _inside(self.context / self.dockerfile, info)
        return self


class Volume(_Part):
    ignored = ("bind", "consistency")

    type: Literal["bind", "volume"] = "volume"
    # A volume's name, or a bind's path. A volume without a name belongs to its container alone.
    source: str = ""
    target: str
    read_only: bool = False

    @classmethod
    def long_form(cls, text: str) -> Any:
        if ":" not in text:
            return {"target": text}
        source, target, *modes = text.split(":")
        kind = "bind" if source.startswith((".", "/", "~")) else "volume"
        return {
            "type": kind,
            "source": source,
            "target": target,
            "read_only": "ro" in ",".join(modes).split(","),
        }

    @model_validator(mode="after")
    def _source_is_the_tasks(self, info: ValidationInfo) -> Self:
        if self.type == "bind":
            _inside(Path(self.source), info)
        return self


class Probe(_Part):
    """A service's health check."""

    ignored = ("start_interval",)

    test: Annotated[
        list[str], BeforeValidator(lambda it: ["CMD-SHELL", it] if isinstance(it, str) else it)
    ] = []
    interval: Seconds = 30
    timeout: Seconds = 30
    start_period: Seconds = 0
    retries: int = 3
    disable: bool = False


class Dependency(_Part):
    ignored = ("restart", "required")

    condition: Literal["service_started", "service_healthy", "service_completed_successfully"] = (
        "service_started"
    )


class Attachment(_Part):
    aliases: list[str] = []
    ipv4_address: str | None = None


class _Limits(_Part):
    cpus: str = ""
    memory: str = ""


class _Resources(_Part):
    limits: _Limits = _Limits()
    # These change nothing. They are read so that a request for devices, such as GPUs, is refused.
    reservations: _Limits = _Limits()


class _Deploy(_Part):
    resources: _Resources = _Resources()


class Service(_Part):
    # No port is published on the host: services reach each other anyway, and episodes would collide.
    ignored = ("ports", "expose", "labels", "logging", "pull_policy", "stop_grace_period", "stop_signal")

    image: str | None = None
    build: Build | None = None
    platform: str | None = None
    command: Words | None = None
    entrypoint: Words | None = None
    environment: Pairs = Field(default_factory=dict)
    env_file: Annotated[list[TaskPath], BeforeValidator(_listed)] = []
    working_dir: str | None = None
    user: str | None = None
    restart: str = "no"
    init: bool = False
    tty: bool = False
    stdin_open: bool = False
    read_only: bool = False

    depends_on: Annotated[dict[str, Dependency], BeforeValidator(_by_name)] = {}
    healthcheck: Probe = Probe()

    networks: Annotated[dict[str, Attachment], BeforeValidator(_by_name)] = {}
    network_mode: Annotated[str, Field(pattern="^(none|bridge|service:.+)$")] | None = None
    container_name: str | None = None
    hostname: str | None = None
    links: list[str] = []
    extra_hosts: Annotated[list[str], BeforeValidator(_host_lines)] = []
    dns: Texts = []
    dns_search: Texts = []
    sysctls: Pairs = Field(default_factory=dict)

    volumes: list[Volume] = []
    tmpfs: Texts = []
    shm_size: str | None = None
    cpus: str | None = None
    mem_limit: str | None = None
    deploy: _Deploy = _Deploy()
    ulimits: dict[str, str | dict[Literal["soft", "hard"], str]] = {}

    cap_add: list[str] = []
    cap_drop: list[str] = []
    privileged: bool = False
    devices: list[str] = []
    security_opt: list[str] = []

    @property
    def shares_network_of(self) -> str | None:
        return (self.network_mode or "").partition("service:")[2] or None

    @property
    def prerequisites(self) -> set[str]:
        linked = {link.partition(":")[0] for link in self.links}
        return {*self.depends_on, *linked, *filter(None, [self.shares_network_of])}

    @property
    def privileges(self) -> list[str]:
        """What it asks for that would let an agent out of the container or past the firewall."""
        added = {name.upper().removeprefix("CAP_") for name in self.cap_add}
        options = [option for option in self.security_opt if not option.startswith("no-new-privileges")]
        risky = sorted(added - set(_HARMLESS_CAPABILITIES.split()))
        return [*["privileged"] * self.privileged, *risky, *self.devices, *options]


class _Subnet(_Part):
    subnet: str


class _Ipam(_Part):
    ignored = ("driver",)

    config: list[_Subnet] = []


class ServiceNetwork(_Part):
    ignored = ("name", "labels", "attachable")

    driver: Literal["bridge"] = "bridge"
    internal: bool = False
    ipam: _Ipam = _Ipam()


class _NamedVolume(_Part):
    ignored = ("name", "labels")

    driver: Literal["local"] = "local"


class ComposeFile(_Part):
    ignored = ("version", "name")

    services: Annotated[dict[str, Service], BeforeValidator(_by_name)] = {}
    networks: Annotated[dict[str, ServiceNetwork], BeforeValidator(_by_name)] = {}
    volumes: Annotated[dict[str, _NamedVolume], BeforeValidator(_by_name)] = {}

    @property
    def starting_order(self) -> list[str]:
        graph = {name: service.prerequisites for name, service in self.services.items()}
        return list(graphlib.TopologicalSorter(graph).static_order())

    @model_validator(mode="after")
    def _can_be_started(self) -> Self:
        try:
            if unknown := set(self.starting_order) - set(self.services):
                raise ValueError(f"there is no service '{min(unknown)}'")
        except graphlib.CycleError as cycle:
            raise ValueError(f"the services {', '.join(cycle.args[1][1:])} wait for each other") from None
        for name, service in self.services.items():
            if name != MAIN and not (service.image or service.build):
                raise ValueError(f"the service '{name}' has neither image nor build")
        return self


def read_compose(path: Path, variables: Mapping[str, str], unset: set[str] | None = None) -> ComposeFile:
    """The file can refer only to `variables` and its `.env`. Any other names are added to `unset`."""
    folder = path.parent.resolve()
    try:
        # A link could lead to one of the host's files.
        has_dotenv = (dotenv := folder / ".env").is_file() and not dotenv.is_symlink()
        known = (_env_file(dotenv) if has_dotenv else {}) | dict(variables)
        data = _interpolated(
            yaml.load(path.read_bytes(), _Loader) or {}, known, set() if unset is None else unset
        )
        if isinstance(data, dict) and isinstance(services := data.setdefault("services", {}), dict):
            services.setdefault(MAIN, {})
        file = ComposeFile.model_validate(data, context={"folder": folder})
        services = {name: _with_variables(service, known) for name, service in file.services.items()}
    except ValidationError as error:
        raise BadInput(f"{path}: {'; '.join(map(_described, error.errors()))}.") from None
    except (yaml.YAMLError, OSError, UnicodeError, RecursionError) as error:
        raise BadInput(f"{path} cannot be read: {' '.join(str(error).split())}") from None
    return file.model_copy(update={"services": services})


def _described(problem: ErrorDetails) -> str:
    key, message = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    message = "not supported" if problem["type"] == "extra_forbidden" else message
    return f"{key}: {message}" if key else message


def _with_variables(service: Service, known: Mapping[str, str]) -> Service:
    """A variable that is named without a value takes the known one, or else stays unset."""
    environment: dict[str, str] = {}
    for path in service.env_file:
        environment |= _env_file(path)
    for name, value in service.environment.items():
        if value is not None or name in known:
            environment[name] = known[name] if value is None else value
    return service.model_copy(update={"environment": environment})


def _env_file(path: Path) -> dict[str, str]:
    # python-dotenv's own interpolation would read the host's variables.
    with path.open(encoding="utf-8-sig") as stream:
        return {name: value or "" for name, value in dotenv_values(stream=stream, interpolate=False).items()}


def _interpolated(data: Any, known: Mapping[str, str], unset: set[str]) -> Any:
    if isinstance(data, dict):
        return {key: _interpolated(value, known, unset) for key, value in data.items()}
    if isinstance(data, list):
        return [_interpolated(each, known, unset) for each in data]
    return substituted(data, known, unset) if isinstance(data, str) else data
