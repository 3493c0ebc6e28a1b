"""Check 4 of the verified variant, and what both variants do for providers' caches."""

import itertools
import json

import pytest

from harness_core.harnesses.longharness.verified.harness import VerifiedLongHarness
from harness_core.outcomes import Outcome
from tests.support.endpoint import Error, call, calls
from tests.support.longharness import GIVE_UP, corpus_of, play

VERIFIED = VerifiedLongHarness(name="longharness_verified")
ROWS = 3000
ADMIT = call("add_evidence", source="S1", fact="The first row", quote="Row 1 has 1001", value=1001)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    text = "".join(f"Row {row} has {1000 + row} units in stock\n" for row in range(1, ROWS + 1))
    return corpus_of(tmp_path_factory.mktemp("long"), {"long.txt": text})


def reading(lines, start=1):
    return "read", {"document": "long.txt", "start_line": start, "end_line": start + lines - 1}


def tokens_of(body):
    return len(json.dumps(body)) // 3


def within(window, replies):
    """A server that refuses what is longer than its window."""
    replies = iter(replies)

    def script(body):
        if tokens_of(body) > window:
            return Error(400, f"This model's maximum context length is {window} tokens.")
        usage = {"prompt_tokens": tokens_of(body), "completion_tokens": 20}
        return next(replies) | {"usage": usage}

    return script


async def test_200_turns_and_a_million_tokens_read_fit_a_128k_window(tmp_path, corpus):
    replies = [calls(reading(450)), ADMIT, *(calls(reading(465, turn)) for turn in range(1, 198)), GIVE_UP]
    settings = {"context_window": 128_000}
    played = await play(
        VERIFIED, tmp_path, within(128_000, replies), corpus=corpus, backbone_settings=settings
    )
    assert (played.outcome, len(played.requests)) == (Outcome.ANSWERED, 200)
    assert played.results[-1].startswith("Refused") and "tokens" in played.results[-1]
    assert "E1: The first row (S1, long.txt) = 1001" in played.state
    assert len(played.notes("rebuilt")) < 40


async def test_a_rebuilt_history_holds_the_question_what_was_tried_and_whole_turns(tmp_path, corpus):
    harness = VerifiedLongHarness(name="small", history_tokens=3000)
    replies = [
        call("search", query="stock"),
        *(calls(reading(20), reading(20, 50)) for _ in range(9)),
        GIVE_UP,
    ]
    played = await play(harness, tmp_path, replies, corpus=corpus)
    _, recap, *turns = played.requests[-1]["messages"]
    assert recap["content"].startswith("What was the figure?\n\nThere is one document, long.txt.\n\nGive")
    assert "- stock\n" in recap["content"] and "- S2: long.txt, lines 50-69" in recap["content"]
    assert [turn["role"] for turn in turns] == ["assistant", "tool", "tool"] * (len(turns) // 3)
    pairs = itertools.pairwise(body["messages"] for body in played.requests)
    broken_prefixes = sum(before != after[: len(before)] for before, after in pairs)
    assert broken_prefixes == len(played.notes("rebuilt")) > 0


async def test_one_turn_that_reads_more_than_the_window_loses_only_the_excess(tmp_path, corpus):
    script = within(32_000, [calls(*[reading(500)] * 8), GIVE_UP])
    played = await play(
        VERIFIED, tmp_path, script, corpus=corpus, backbone_settings={"context_window": 32_000}
    )
    assert len(played.requests) == 2
    assert played.results[0].startswith("Source S1") and "did not fit" in played.results[-1]


@pytest.mark.parametrize(
    "settings", [{"context_window": 32_000, "max_output_tokens": 32_000}, {"context_window": 1000}]
)
async def test_results_are_shown_where_the_settings_leave_no_room(tmp_path, corpus, settings):
    played = await play(
        VERIFIED, tmp_path, [calls(reading(100)), GIVE_UP], corpus=corpus, backbone_settings=settings
    )
    assert played.results[0].startswith("Source S1")


async def test_an_unknown_window_is_learnt_from_one_refusal(tmp_path, corpus):
    replies = [*(calls(reading(150)) for _ in range(20)), GIVE_UP]
    played = await play(VERIFIED, tmp_path, within(16_000, replies), corpus=corpus)
    assert (played.outcome, len(played.requests)) == (Outcome.ANSWERED, len(replies) + 1)
    unbounded = VerifiedLongHarness(name="unbounded", bound_context=False)
    played = await play(unbounded, tmp_path, within(16_000, replies), corpus=corpus)
    assert played.outcome == Outcome.CONTEXT_OVERFLOW


async def test_rebuilds_and_redone_calculations_are_replayed(tmp_path, corpus):
    harness = VerifiedLongHarness(name="small", history_tokens=1000)
    revise = call("revise_evidence", evidence="E1", source="S1", fact="Row 2", quote="1002", value=1002)
    start = [calls(reading(60)), ADMIT, call("calculate", code="E1 * 2"), calls(reading(90)), revise]
    stopped = await play(harness, tmp_path, start, corpus=corpus)
    answer = call("submit", answer="2004", evidence=["C2"])
    resumed = await play(harness, tmp_path, [answer], corpus=corpus, resume=True)
    assert stopped.notes("rebuilt") and resumed.requests == stopped.requests[-1:]
    assert resumed.answer.text == "2004"
