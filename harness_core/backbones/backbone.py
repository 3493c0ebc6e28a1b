"""A backbone: a model, its endpoint and its sampling settings."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from harness_core.backbones import litellm_models
from harness_core.backbones.catalogue import listed_price, model_facts
from harness_core.backbones.library import load_litellm
from harness_core.backbones.prices import Price
from harness_core.backbones.wire import REPLY_LIMITS, Json, chat_request
from harness_core.errors import BadInput
from harness_core.messages import Message, ToolSchema
from harness_core.secrets import NO_KEY, keep_secret
from harness_core.settings import Component
from harness_core.urls import split_http_url

# The address (`api_base`) and the key (`api_key`) that calls use during one run. They are never stored.
Connection = dict[str, Any]
_KEY_FIELD = re.compile(r'(api[-_]?key|authorization)":', re.IGNORECASE)


class Backbone(Component):
    """Any model that LiteLLM can name. For any other API, subclass it and override `complete`."""

    incidental = frozenset(
        {
            "name", "api_key_env", "context_window", "price", "vision", "cache_markers",
            "requests_per_minute", "tokens_per_minute", "call_seconds", "tries", "outage_seconds",
            "stream", "silence_seconds", "checks_prompt_length",
        }
    )  # fmt: skip
    # A note that is printed with this backbone's scores.
    caveat: ClassVar[str | None] = None

    # The model's name: `PROVIDER/MODEL` for `litellm`, or the name that the server knows it by.
    model: str = Field(min_length=1)
    # The address of the API, such as `http://127.0.0.1:8000/v1`. For `litellm`, `null` is the provider's
    # usual address.
    base_url: str | None = None
    # A name that replaces `base_url` in episode ids, so that finished episodes are still reused when the
    # server's address changes between runs.
    served_as: str | None = None
    # The name of the variable, in the environment or `.env`, that holds the API key. With `null`, `litellm`
    # uses the provider's usual variable.
    api_key_env: str | None = None

    # The sampling temperature. `null` leaves it to the provider.
    temperature: NonNegativeFloat | None = None
    # The probability mass for nucleus sampling. `null` leaves it to the provider.
    top_p: float | None = Field(None, gt=0, le=1)
    # The most tokens in one reply; `null` leaves it to the provider. A request may carry a lower limit to fit
    # the context window. With `null`, it may also carry one to fit the cost cap.
    max_output_tokens: PositiveInt | None = None
    # How much the model reasons, in the provider's words, such as `low` or `high`. `null` leaves it to the
    # provider.
    reasoning_effort: str | None = None
    # Further fields for the body of each request, as in `backbone.extra_body.top_k=20`.
    extra_body: dict[str, Any] = Field(default_factory=dict)

    # How the model names a point on a screen: in `pixels`, or in `thousandths` (0 to 1000 on both axes). Use
    # `thousandths` also if the provider scales pictures down.
    coordinates: Literal["pixels", "thousandths"] = "pixels"
    # The most screenshots in one request. When there are more, all but the newest third are dropped at once,
    # so that most turns keep the provider's cached prefix.
    most_images: PositiveInt = 12
    # Extra help for a very small model: harnesses say which tool to call next, do not list the documents'
    # names, and do not offer several calls in one reply.
    hints: bool = False

    # The model's context window, in tokens. `null` takes it from LiteLLM's model table, if the model is
    # there.
    context_window: PositiveInt | None = None
    # The model's prices, in USD per million tokens. Unless you give both `input` and `output`, the rest come
    # from LiteLLM's model table.
    price: Price = Price()
    # Whether the model accepts pictures. `null` takes it from LiteLLM's model table.
    vision: bool | None = None
    # Whether requests carry Anthropic's prompt-cache markers. `null` sends them to Claude through `litellm`
    # and on OpenRouter; set `true` for Claude behind another gateway.
    cache_markers: bool | None = None

    # Spaces calls evenly to stay under this many requests a minute. `null` is no limit.
    requests_per_minute: PositiveFloat | None = None
    # Spaces calls evenly to stay under this many tokens a minute. `null` is no limit.
    tokens_per_minute: PositiveFloat | None = None
    # The deadline for one whole call, in seconds. A call that passes it is tried again.
    call_seconds: PositiveFloat = 1200
    # Whether replies are streamed. `false` asks for whole replies.
    stream: bool = True
    # How many seconds a streamed call may send nothing before it is tried again. `null` allows 300 once the
    # output has begun, and `call_seconds` before that; a number applies from the start of the call.
    silence_seconds: PositiveFloat | None = None
    # Whether a reply that reports far fewer input tokens than were sent is taken to mean that the server
    # truncated the prompt. Set `false` for a server that only counts wrongly.
    checks_prompt_length: bool = True
    # How many requests one call may take, when they fail with a server error, a lost connection or a garbled
    # reply.
    tries: PositiveInt = 8
    # How many seconds the endpoint may stay down before the run gives up on this backbone.
    outage_seconds: NonNegativeFloat = 900

    _demands: Json | None = None

    @field_validator("base_url")
    @classmethod
    def _api_root(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if split_http_url(url, "http://HOST:PORT/v1").query:
            raise ValueError("must have no query. For a key, name its variable in api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not (name.isidentifier() and (name.isupper() or name in os.environ)):
            raise ValueError("must be the name of an environment variable such as MY_API_KEY, not the key")
        keep_secret(os.environ.get(name or "", "").strip())
        return name

    @field_validator("extra_body")
    @classmethod
    def _only_further_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        try:
            text = orjson.dumps(body).decode()
        except TypeError as error:
            raise ValueError(f"cannot be sent as JSON: {error}") from None
        if _KEY_FIELD.search(text):
            raise ValueError(
                "is stored with the results, so it must hold no key; name its variable in api_key_env"
            )
        if own := sorted(body.keys() & {"model", "messages", "tools"}):
            raise ValueError(f"cannot set '{own[0]}', which every request has already")
        if body.get("stream") or body.get("n", 1) != 1 or body.get("best_of", 1) != 1:
            raise ValueError("cannot set stream, n or best_of. Use backbone.stream or repeats")
        if not all(type(body[name]) is int and body[name] > 0 for name in body.keys() & REPLY_LIMITS):
            raise ValueError("must give a reply's limit as a positive whole number")
        return body

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.served_as:
            identity.pop("base_url", None)
        return identity

    @cached_property
    def server(self) -> str:
        """Identifies the server. Backbones on one server share the `concurrency` limit."""
        return self.base_url or self.model.partition("/")[0]

    @cached_property
    def endpoint(self) -> str:
        """Identifies the server, model and key. Backbones with all three alike share rate limits."""
        return f"{self.server} {self.model} {self.api_key_env}"

    @property
    def most_calls_in_flight(self) -> int | None:
        """How many calls the server can answer at once, or `None` if that must be found out."""
        return None

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The model's entry in LiteLLM's table, which is empty if it has none."""
        return model_facts(self.model)

    @property
    def window(self) -> int | None:
        """The context window in tokens, or `None` if it is unknown."""
        return self.context_window or self.facts.get("max_input_tokens")

    @property
    def given_reply_limit(self) -> int | None:
        """The user's limit on a reply, from `max_output_tokens` or `extra_body`."""
        return max(
            filter(None, [self.max_output_tokens, *map(self.extra_body.get, REPLY_LIMITS)]), default=None
        )

    @property
    def longest_reply(self) -> int | None:
        """The most tokens in a reply: the user's limit, or else the model's own, or else the window."""
        return self.given_reply_limit or self.facts.get("max_output_tokens") or self.window

    @property
    def reasons_beyond_limit(self) -> bool:
        """Whether `max_tokens` leaves the reasoning unbounded, as it does for Alibaba's models."""
        return self.model.startswith("dashscope/") and bool(self.facts.get("supports_reasoning"))

    @property
    def most_output_tokens(self) -> int:
        """The most output tokens that one call can be charged for, or 0 if that is unknown."""
        reply, body = self.longest_reply or 0, self.extra_body
        is_bounded = "max_completion_tokens" in body or body.get("enable_thinking") is False
        if is_bounded or not self.reasons_beyond_limit:
            return reply
        thinking = body.get("thinking_budget")
        return (
            reply + thinking
            if isinstance(thinking, int)
            else max(reply, self.facts.get("max_output_tokens", 0))
        )

    @property
    def sees_images(self) -> bool | None:
        """Whether the model accepts pictures, or `None` if that is unknown."""
        if self.vision is None and self.facts:
            return bool(self.facts.get("supports_vision"))
        return self.vision

    @property
    def needs_cache_markers(self) -> bool:
        """Whether requests must mark what to cache. Claude needs that; other models cache unasked."""
        if self.cache_markers is not None or "claude" not in self.model:
            return bool(self.cache_markers)
        if self.model.startswith("openrouter/") or urlsplit(self.base_url or "").hostname == "openrouter.ai":
            return True
        # A Claude model that is too new for the table surely caches, but another server may refuse markers.
        return bool(self.facts.get("supports_prompt_caching")) if self.facts else self._uses_litellm

    @cached_property
    def rates(self) -> Price:
        """The prices in force: the user's, completed from LiteLLM's table if input or output is missing."""
        given = self.price.identity()
        if self.price.is_known or not self.facts:
            return self.price
        listed = listed_price(self.model)
        return listed.model_copy(update={name: getattr(self.price, name) for name in given})

    def require_price(self, limit: str) -> None:
        """Raises `BadInput` if the price is unknown. `limit` names the setting that needs it."""
        if not self.rates.is_known:
            raise BadInput(
                f"{limit} cannot be enforced, since the price of {self.name} is unknown. Set its price.input "
                "and price.output in USD per million tokens, as in backbone.price.input=0.15, or to 0 if "
                "it is free."
            )

    @property
    def demands(self) -> Json:
        """The `tool_choice` and `response_format` that an outside agent has asked for in one call."""
        return self._demands or {}

    def demanding(self, demands: Json) -> Self:
        """A copy whose requests carry these `demands`."""
        copy = self.model_copy()
        copy._demands = demands
        return copy

    def sampling(self) -> dict[str, Any]:
        """The sampling settings as fields of a request. None is ever silently dropped."""
        arguments = {
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_tokens": self.max_output_tokens,
            "reasoning_effort": self.reasoning_effort,
            "extra_body": dict(self.extra_body) or None,
        }
        return {name: value for name, value in arguments.items() if value is not None} | self.demands

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema], connection: Connection
    ) -> Json:
        """Sends one request, once, and returns the reply as the JSON of an OpenAI chat completion.

        Raises `ProviderError` if there is no reply. The caller does the retries, repairs and pricing.
        """
        from harness_core.backbones.transport.translated import complete

        request = chat_request(messages, tools, self.needs_cache_markers)
        arguments = litellm_models.call_arguments(self) | request | connection
        return await complete(arguments, self.stream, self.silence_seconds)

    def check(self) -> None:
        """Raises `BadInput` for whatever would make the first call fail, before anything is spent."""
        self._key()
        if self._uses_litellm:
            litellm_models.check_settings(self)

    @contextmanager
    def serving(self) -> Iterator[Connection]:
        """Keeps the model reachable for the length of a run."""
        yield {"api_base": self.base_url, "api_key": self._key()}

    def prepare_worker(self) -> None:
        """Runs once in each process that calls this backbone."""
        if self._uses_litellm:
            load_litellm()
            if not self.facts:
                litellm_models.register_unlisted(self.model)

    @property
    def _uses_litellm(self) -> bool:
        return type(self).complete is Backbone.complete

    def _key(self) -> str | None:
        if self.api_key_env is None:
            return None
        if key := os.environ.get(self.api_key_env, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise BadInput(
                    f"The key in {self.api_key_env} has a line break or a character that is not ASCII. Copy "
                    "the key into that variable again."
                )
            return key
        raise BadInput(f"Backbone {self.name} needs a key: set {self.api_key_env}, or put it in .env.")


class OpenAICompatible(Backbone):
    """Any server with OpenAI's chat completions API: vLLM, SGLang, llama.cpp, a gateway."""

    base_url: str

    @cached_property
    def facts(self) -> dict[str, Any]:
        return {}  # A familiar name on another server says nothing about its price or window.

    def request_fields(self) -> Json:
        """The request without its conversation. Settings are sent unchecked, for the server to judge."""
        settings = self.sampling()
        extra_body: Json = settings.pop("extra_body", {})
        return {"model": self.model} | settings | extra_body

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema], connection: Connection
    ) -> Json:
        from harness_core.backbones.transport.direct import ask, bearer_target

        url = f"{connection['api_base']}/chat/completions"
        body = self.request_fields() | chat_request(messages, tools, self.needs_cache_markers, encoded=True)
        return await ask(bearer_target(url, connection["api_key"], self.silence_seconds), body, self.stream)

    def _key(self) -> str:
        return super()._key() or NO_KEY


class Preset(OpenAICompatible):
    """A provider's own chat completions API. `model` is PROVIDER/MODEL, as LiteLLM's price table lists it."""

    @cached_property
    def facts(self) -> dict[str, Any]:
        return model_facts(self.model)

    def request_fields(self) -> Json:
        return super().request_fields() | {"model": self.model.split("/", 1)[-1]}

    def check(self) -> None:
        super().check()
        levels = self.facts.get("reasoning_effort_levels")
        if levels and self.reasoning_effort not in (None, *levels):
            raise BadInput(
                f"{self.model} has no reasoning effort '{self.reasoning_effort}'. "
                f"Use one of: {', '.join(levels)}."
            )
