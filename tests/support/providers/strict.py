"""What the strict endpoints share: a script, a cache by prefix, and signatures over that prefix."""

import hashlib
import itertools
import json
from dataclasses import dataclass

from aiohttp import web

from harness_core.backbones.backbone import Backbone
from tests.support.endpoint import Endpoint

KEY_VARIABLE = "STRICT_API_KEY"
# Alibaba's limit, which is the smallest.
MOST_BODY_BYTES = 6 << 20


class Broken(Exception):
    """The request breaks one of the provider's rules."""


def require(condition, rule):
    if not condition:
        raise Broken(rule)


def only_fields(fields, *known):
    require(set(fields) <= set(known), f"Unknown field: {sorted(set(fields) - set(known))}")


def fingerprint(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def events(*payloads):
    lines = [f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in payloads]
    return web.Response(text="".join(lines), content_type="text/event-stream")


@dataclass
class Prompt:
    """A request as the model sees it."""

    tool_names: list
    # The tools and the system prompt, then each piece of the conversation.
    blocks: list
    # How many blocks each prefix has that this request writes to the cache.
    cache_points: list
    thoughts_seen: int


@dataclass
class Turn:
    """What the model answers, in no provider's format."""

    number: int
    thought: str
    text: str
    # Of (name, arguments).
    calls: list
    input_tokens: int
    cached_tokens: int


class StrictEndpoint(Endpoint):
    """`script` is a list of replies or a function of a `Prompt`. A subclass has `read` and `write`."""

    model = ""
    settings = {}  # noqa: RUF012

    def __init__(self, script=()):
        super().__init__(script)
        self.broken_rules = []
        self.prompts = []
        self.cached_tokens = 0
        self._cache = set()
        self._numbers = itertools.count()

    def backbone(self, **settings):
        own = {"name": "strict", "model": self.model, "base_url": self.url, "api_key_env": KEY_VARIABLE}
        return Backbone(**own | self.settings | settings)

    def refusal(self, rule):
        return web.json_response({"error": {"message": rule, "type": "invalid_request_error"}}, status=400)

    async def _complete(self, request):
        raw = await request.read()
        body = json.loads(raw)
        self.requests.append(body)
        try:
            require(len(raw) <= MOST_BODY_BYTES, f"Exceeded limit on max bytes to request body: {len(raw)}")
            prompt = self.read(body, request)
        except Broken as broken:
            self.broken_rules.append(str(broken))
            return self.refusal(str(broken))
        self.prompts.append(prompt)
        number = next(self._numbers)
        reply = self.script(prompt) if callable(self.script) else self.script[number]
        functions = [each["function"] for each in reply.get("tool_calls", ())]
        calls = [(each["name"], json.loads(each["arguments"])) for each in functions]
        turn = Turn(number, f"Thought {number}.", reply["content"] or "", calls, *self._count(prompt))
        return self.write(body, prompt, turn)

    def _count(self, prompt):
        """Only a prefix that an earlier request wrote is read from the cache."""
        hashes = list(itertools.accumulate(map(fingerprint, prompt.blocks), lambda *pair: fingerprint(pair)))
        sizes = list(itertools.accumulate(min(len(json.dumps(each)) // 4, 4000) for each in prompt.blocks))
        hits = [size for size, each in zip(sizes, hashes, strict=True) if each in self._cache]
        self._cache.update(hashes[point - 1] for point in prompt.cache_points)
        self.input_tokens += sizes[-1]
        self.cached_tokens += max(hits, default=0)
        return sizes[-1], max(hits, default=0)
