"""Plays the first turns of a real episode for `doctor`, and says what they show about the endpoint."""

import asyncio
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from evaluators.reports import figures
from harness_core.backbones.backbone import Connection
from harness_core.backbones.gate import CallReport, Permit, Reserve, Result
from harness_core.errors import BadInput
from harness_core.messages import MALFORMED_CALL, REASONING_IN
from harness_core.outcomes import Ended, Outcome
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import parse_journal
from harness_core.trace.summary import spend
from runner.execution.pool.jobs import EpisodeJob

TURNS = 3
NO_TOOL_CALL = (
    "It answered, but called no tool. Turn on the server's tool calling (vLLM: --enable-auto-tool-choice "
    "and --tool-call-parser; llama.cpp: --jinja), or use harness=direct."
)
CHECK_THE_SETTINGS = "Check its model, its base_url and the key that its api_key_env names."

_TRIES = 2
_ENOUGH = "the rehearsal is over"
_AT_THE_CAP = "The next call could pass max_cost_usd, so it was not made."
# Some providers do not cache requests that are shorter than this.
_SHORTEST_CACHED_TOKENS = 4096
_REMEDIES = {
    Result.RATE_LIMITED: "Wait, or set backbone.requests_per_minute and .tokens_per_minute to your quota.",
    Result.UNAVAILABLE: "The provider is busy or down. Try again later.",
    Result.FAILED: "The server failed on this request. Its log should say why.",
    Result.LOST: "If it is slow, raise backbone.call_seconds. If streams break, set backbone.stream=false.",
    Result.REJECTED: "Change the setting that the server names, or see docs/backbones.md.",
    Result.HOPELESS: CHECK_THE_SETTINGS,
}


@dataclass
class RehearsalGate:
    """Ends an episode after its first turns, after two failures in a row, or at the cap."""

    usd_left: float = float("inf")
    replies: int = 0
    failures: list[CallReport] = field(default_factory=list)

    async def admit(self, reserve: Reserve) -> Permit:
        if self.replies >= TURNS:
            raise Ended(Outcome.INTERRUPTED, _ENOUGH)
        if len(self.failures) >= _TRIES:
            raise Ended(Outcome.PROVIDER_ERROR, self.failures[-1].reason)
        if reserve.cost_usd > self.usd_left:
            raise Ended(Outcome.INTERRUPTED, _AT_THE_CAP)
        return Permit(0)

    def report(self, report: CallReport) -> None:
        self.usd_left -= report.cost_usd
        if report.result == Result.REPLIED:
            self.replies += 1
            self.failures.clear()
        elif report.result != Result.ADJUSTED:  # A run, too, just sends such a request again.
            self.failures.append(report)


def rehearse(
    job: EpisodeJob, gate: RehearsalGate, connections: Mapping[str, Connection]
) -> tuple[str, list[str]]:
    """Returns a summary and any warnings, or raises `BadInput` with the remedy. Nothing is stored."""
    gate.replies, gate.failures = 0, []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        journals = Path(folder) / "journals" / job.shelf
        journals.mkdir(parents=True)
        end = asyncio.run(job.perform(Path(folder), gate, connections))
        events, _ = parse_journal((journals / f"{job.id}.jsonl").read_bytes())
    replies = [event for event in events if event.kind == Kind.REPLY and "ending" not in event.data]
    reason = end.data.get("reason", "")
    if end.name == Outcome.CONTEXT_OVERFLOW:
        raise BadInput(f"{reason}\nGive the server a larger window, and set backbone.context_window to it.")
    if not Outcome(end.name).is_final and reason not in (_ENOUGH, _AT_THE_CAP):
        remedy = _REMEDIES.get(gate.failures[-1].result, "") if gate.failures else ""
        raise BadInput(f"Turn {len(replies) + 1}: " * bool(replies) + f"{reason}\n{remedy}".strip())
    with_tools = [reply for reply in replies if reply.data["tools"] and not reply.data["cut_off"]]
    if with_tools and not any(reply.data.get("tool_calls") for reply in with_tools):
        raise BadInput(NO_TOOL_CALL)
    warnings = list(_warnings(replies))
    if reason == _AT_THE_CAP or end.name == Outcome.NO_ANSWER:
        warnings.append(reason)
    return _summary(replies, events), warnings


def _summary(replies: Sequence[Event], events: list[Event]) -> str:
    if not replies:
        return "no model was called"
    later = [after for _, after in _follow_ups(replies)]
    reasoned = sum(map(_has_reasoning, replies))
    cached = sum(reply.cached_tokens for reply in later)
    parts = [figures.counted(len(replies), "turn")]
    if any(before.data.get("tool_calls") for before, _ in _follow_ups(replies)):
        parts.append("tool calling works")
    parts.append(
        f"reasoning came back in {reasoned} of {len(replies)}" if reasoned else "no reasoning came back"
    )
    if cached:
        parts.append(
            f"the cache was hit for {cached / sum(r.input_tokens for r in later):.0%} of the later input"
        )
    else:
        parts.append("no cache hit" if later else "no second turn to test the cache")
    parts += [
        f"model {name}" for name in dict.fromkeys(r.data["model"] for r in replies if "model" in r.data)
    ]
    return "; ".join([*parts, f"cost {figures.dollars(spend(events)['cost_usd'])}"])


def _warnings(replies: Sequence[Event]) -> Iterator[str]:
    counted = [reply for reply in replies if not reply.data.get("estimated")]
    follow_ups = _follow_ups(counted)
    if len(counted) < len(replies):
        yield (
            "The server reported no usage, so costs are estimates, and max_cost_usd counts each call at its "
            "highest possible cost. Set backbone.max_output_tokens to lower that."
        )
    if follow_ups and not any(after.cached_tokens for _, after in follow_ups):
        is_short = all(before.input_tokens < _SHORTEST_CACHED_TOKENS for before, _ in follow_ups)
        yield (
            f"No input was reported as cached{', though the requests may be too short for that' * is_short}. "
            "For Claude behind a gateway, set backbone.cache_markers=true. vLLM reports its cache with "
            "--enable-prompt-tokens-details, and SGLang with --enable-cache-report."
        )
    # If the server keeps a reply's reasoning, the next request is longer by about that reply's length.
    if any(
        _has_reasoning(a) and b.input_tokens - a.input_tokens < a.output_tokens * 0.8 for a, b in follow_ups
    ):
        yield (
            "The reasoning was sent back, but the token counts show that the server left it out. In "
            "backbone.extra_body, set thinking.clear_thinking=false for GLM, or preserve_thinking=true for "
            "Qwen. On your own server, these go under chat_template_kwargs."
        )
    if any(reply.data["cut_off"] for reply in replies):
        yield "A reply was cut off at its limit. Raise backbone.max_output_tokens."
    fields = [reply.data.get("provider_fields", {}) for reply in replies]
    if malformed := [each[MALFORMED_CALL] for each in fields if MALFORMED_CALL in each]:
        yield f"The server could not parse a call, which cost a turn. Check its tool parser. {malformed[0]}"
    if repairs := [repair for reply in replies for repair in reply.data.get("repairs", ())]:
        yield f"A reply was repaired: {repairs[0]}. Check that the server's parsers are those for this model."


def _follow_ups(replies: Sequence[Event]) -> list[tuple[Event, Event]]:
    """Pairs of replies of which the second carries on the conversation of the first."""
    return [pair for pair in pairwise(replies) if pair[0].data["message"] in pair[1].data["added"]]


def _has_reasoning(reply: Event) -> bool:
    signed = reply.data.get("provider_fields", {}).keys() - {MALFORMED_CALL, REASONING_IN}
    has_signed_call = any("provider_fields" in call for call in reply.data.get("tool_calls", ()))
    return bool(reply.data.get("reasoning") or signed or has_signed_call)
