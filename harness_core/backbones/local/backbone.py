"""The backbone `local`: the default small model, or a GGUF file of the user's."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from harness_core.backbones.backbone import Backbone, Connection
from harness_core.backbones.prices import Price
from harness_core.backbones.wire import Json, chat_request
from harness_core.cache import cached
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput
from harness_core.messages import Message, ToolSchema
from harness_core.settings import UserPath

_REPOSITORY = "ibm-granite/granite-4.0-350m"
_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
# A longer reply from the default model means that it is repeating itself.
_LONGEST_REPLY_TOKENS = 256
_FIRST_OF_SEVERAL = re.compile(r"(.*)-00001-of-(\d{5})\.gguf")


class Local(Backbone):
    """A model that llama.cpp runs on this machine's CPU: the small default one, or a GGUF file."""

    incidental = Backbone.incidental | {"gguf", "threads", "model"}

    # The Hugging Face repository of the default model. To run another model, set `gguf`.
    model: str = _REPOSITORY
    # The path of a GGUF model file of your own (the first file, if it is split). `null` runs the default
    # model.
    gguf: UserPath | None = None
    # How many CPU threads the model uses. `null` is one for each physical core, less one if there are more
    # than two.
    threads: PositiveInt | None = None

    # The context window, in tokens. One larger than the model's own is refused.
    context_window: PositiveInt = 8192
    # The prices in USD per million tokens. The embedded model is free.
    price: Price = Price(input=0, output=0)
    # The embedded model does not accept pictures.
    vision: bool = False
    # Extra help for a very small model, such as which tool to call next. `null` turns it on for the default
    # model and off with `gguf`.
    hints: bool = Field(None)  # type: ignore[assignment]
    # How many requests one call may take when they fail. It is low because a dead local server does not
    # restart.
    tries: PositiveInt = 2
    outage_seconds: NonNegativeFloat = 0

    @model_validator(mode="before")
    @classmethod
    def _hints_for_the_default_model(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("hints") is None:
            return given | {"hints": not given.get("gguf")}
        return given

    @model_validator(mode="after")
    def _is_embedded(self) -> Self:
        if self.model != _REPOSITORY or self.base_url or self.api_key_env or self.served_as or self.vision:
            raise ValueError(
                "the embedded backbone takes no model, base_url, api_key_env, served_as or vision. Use "
                "backbone.gguf=FILE for a file, and backbone=openai_compatible or backbone=litellm otherwise"
            )
        if self.given_reply_limit >= self.context_window:
            raise ValueError("max_output_tokens must be less than context_window")
        return self

    @property
    def caveat(self) -> str | None:  # type: ignore[override]
        if self.gguf:
            return None
        return (
            f"The backbone '{self.name}' is Granite 4.0 350M. "
            "It is too small for its scores to rank harnesses."
        )

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"weights": self._weights, "context_window": self.context_window}

    @cached_property
    def server(self) -> str:
        return f"embedded {self.gguf or self.model} {self.context_window}"

    @property
    def most_calls_in_flight(self) -> int:
        return 1

    @cached_property
    def facts(self) -> dict[str, Any]:
        return {}

    @property
    def given_reply_limit(self) -> int:
        share = self.context_window // 4
        return super().given_reply_limit or (share if self.gguf else min(share, _LONGEST_REPLY_TOKENS))

    def sampling(self) -> dict[str, Any]:
        """The default model decodes greedily and must call a tool. A user's gets llama.cpp's defaults."""
        given = super().sampling()
        defaults = {"max_tokens": self.given_reply_limit, "force_tool_call": not self.gguf}
        if not self.gguf:
            defaults["temperature"] = 0
        extra_body: Json = given.pop("extra_body", {})
        return defaults | given | extra_body

    def check(self) -> None:
        self.identity()

    @contextmanager
    def serving(self) -> Iterator[Connection]:
        from harness_core.backbones.local.granite import converted_model
        from harness_core.backbones.local.server import running_server

        model = self.gguf or converted_model(_REPOSITORY, _REVISION)
        with running_server(model, self.context_window, self.threads) as (address, key):
            yield {"api_base": address, "api_key": key}

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema], connection: Connection
    ) -> Json:
        from harness_core.backbones.local.calls import EmbeddedServer

        server = EmbeddedServer(connection["api_base"], connection["api_key"], self.silence_seconds)
        return await server.complete(self.sampling() | chat_request(messages, tools, False), self.stream)

    @cached_property
    def _weights(self) -> str:
        if self.gguf is None:
            return f"{_REPOSITORY}@{_REVISION[:12]}"
        files = [self.gguf]
        if split := _FIRST_OF_SEVERAL.fullmatch(self.gguf.name):
            parts = range(1, int(split[2]) + 1)
            files = [self.gguf.with_name(f"{split[1]}-{part:05}-of-{split[2]}.gguf") for part in parts]
        return f"sha256:{'+'.join(_gguf_checksum(file)[:16] for file in files)}"


def _gguf_checksum(path: Path) -> str:
    """The checksum is cached until the file changes, since hashing gigabytes would slow every `plan`."""
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
    except OSError as error:
        raise BadInput(f"backbone.gguf: {path} cannot be read: {error.strerror}.") from None
    if not is_gguf:
        raise BadInput(f"backbone.gguf: {path} is not a GGUF file. Name a model in llama.cpp's format.")
    status = path.stat()
    stamp = digest([str(path), status.st_size, str(status.st_mtime_ns), str(status.st_ctime_ns)])
    folder = cached(f"checksums/{stamp}", lambda draft: (draft / "sha256").write_text(file_checksum(path)))
    return (folder / "sha256").read_text()
