"""An entry of `harness.mcp_servers`: how to reach one MCP server."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, PositiveFloat, field_validator, model_validator

from harness_core.digests import file_checksum
from harness_core.errors import BadInput
from harness_core.secrets import holds_secret, keep_secret
from harness_core.settings import Settings, UserPath
from harness_core.urls import split_http_url

_SECRET_NAME = re.compile(r"authorization|(key|token|secret|password)$", re.IGNORECASE)


class McpServer(Settings):
    """An MCP server whose tools an agent gets: a `command` to start for each episode, or a `url`."""

    incidental = frozenset({"cwd"})

    # The command that starts a server on standard input and output, once for each episode. Give either this
    # or `url`.
    command: str | None = None
    # Further arguments for `command`.
    args: tuple[str, ...] = ()
    # Environment variables for `command`, which otherwise gets only basic ones such as `PATH`. `$NAME` in a
    # value stands for a variable of your environment or `.env`.
    env: dict[str, str] = Field(default_factory=dict)
    # HTTP headers for `url`. `$NAME` in a value stands for a variable of your environment or `.env`; a key
    # that is written out is refused.
    headers: dict[str, str] = Field(default_factory=dict)
    # The folder in which `command` runs. The default is the working directory.
    cwd: UserPath = Field(default_factory=Path.cwd)
    # The address of a server on HTTP. Give either this or `command`. For a key in it, write `$NAME`.
    url: str | None = None
    # The protocol for `url`. `null` is `sse` for a URL that ends in `/sse`, and otherwise `streamable-http`.
    transport: Literal["streamable-http", "sse"] | None = None
    # Whether the command runs in the episode's sandbox, or the URL is one that only the sandbox can reach.
    in_sandbox: bool = False
    # The names of the tools to offer. `null` offers all of them.
    tools: tuple[str, ...] | None = None
    # Set `true` if the server's results depend on earlier calls. An interrupted episode then starts afresh
    # instead of resuming.
    stateful: bool = False
    # The time limit in seconds for starting the server, and for each call.
    seconds: PositiveFloat = 300

    @field_validator("url")
    @classmethod
    def _http_url(cls, url: str | None) -> str | None:
        if url:
            split_http_url(url, "https://HOST/mcp")
        return url

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command and self.command.strip()) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        values = self.env | self.headers | dict(parse_qsl(urlsplit(self.url or "").query))
        for name, value in values.items():
            if _SECRET_NAME.search(name) and not Template(value).get_identifiers():
                raise ValueError(
                    f"{name} looks like a key, and settings are saved in the store. "
                    "Put the key in the environment or .env, and write $ITS_NAME here"
                )
        if holds_secret(" ".join([*([self.url] if self.url else self.command_line), *values.values()])):
            raise ValueError(
                "an MCP server's settings hold one of your keys, and settings are saved in the store. "
                "Write $ITS_NAME in `url`, `headers` or `env` instead"
            )
        return self

    @property
    def command_line(self) -> list[str]:
        assert self.command is not None
        return [self.command, *self.args] if self.args else shlex.split(self.command)

    @property
    def uses_sse(self) -> bool:
        ends_in_sse = urlsplit(self.url or "").path.rstrip("/").endswith("/sse")
        return self.transport == "sse" or (self.transport is None and ends_in_sse)

    def identity(self) -> dict[str, Any]:
        """Includes the content of each file that the command names, so an edited server makes new cells."""
        words = self.command_line if self.command and not self.in_sandbox else []
        # A program that is given arguments is an interpreter, which differs from machine to machine.
        files = [self.cwd / word for word in words[1:] or words]
        checksums = [file_checksum(file) for file in files if os.path.isfile(file)]  # noqa: PTH113
        return super().identity() | ({"files": checksums} if checksums else {})

    def check_machine(self, name: str) -> None:
        if self.in_sandbox:
            return
        self.expanded(self.env | self.headers | {"url": self.url or ""})
        if self.command:
            program = self.command_line[0]
            if not shutil.which(self.cwd / program if os.sep in program else program):
                raise BadInput(f"The MCP server '{name}' needs the command `{program}`, which was not found.")

    def expanded(self, values: Mapping[str, str]) -> dict[str, str]:
        """Replaces each `$NAME` from the environment, except for a server in a sandbox."""
        if self.in_sandbox:
            return dict(values)
        for setting, value in values.items():
            for name in Template(value).get_identifiers():
                if name not in os.environ:
                    raise BadInput(f"An MCP server needs the variable {name}. Set it, or put it in .env.")
                # Error messages quote a URL, so any variable in it is kept secret, whatever its name.
                if setting == "url" or _SECRET_NAME.search(setting) or _SECRET_NAME.search(name):
                    keep_secret(os.environ[name])
        return {name: Template(value).safe_substitute(os.environ) for name, value in values.items()}
