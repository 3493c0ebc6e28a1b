import re

import pytest

from harness_core.backbones.backbone import OpenAICompatible
from harness_core.corpus.tokens import count_tokens
from harness_core.errors import BadInput
from harness_core.harnesses.direct import Direct
from harness_core.outcomes import Ended, Outcome
from harness_core.task import Task
from tests.support.corpora import corpus_of
from tests.support.endpoint import Error, say
from tests.support.episodes import backbone_at, journal_events, open_episode

TASK = Task("q1", 'How many "zebra mussels" were in the harbour?', "Give the bare number.")
FILLER = "".join(f"Line {number} is about the harbour and nothing else.\n" for number in range(600))
LARGE = {
    "z.txt": f"OPENING\n{FILLER}",
    "a.txt": f"{FILLER}Mussels of the zebra kind: 417.\n{FILLER}CLOSING\n",
}


async def prompt_sent(folder, endpoint, files, *, task=TASK, backbone=None, reply=None, **settings):
    endpoint.script = [reply or say(" 417\n")]
    model = backbone_at(endpoint, **(backbone or {"context_window": 8000}))
    with open_episode(folder, model, task=task, corpus=corpus_of(folder, files)) as episode:
        answer = await Direct(name="direct", **settings).run(episode)
    [request] = endpoint.requests
    [message] = request["messages"]
    assert answer.text == "417"
    assert "tools" not in request
    return message["content"]


async def test_documents_that_fit_are_sent_whole_and_in_the_given_order(tmp_path, endpoint):
    prompt = await prompt_sent(tmp_path, endpoint, {"z_2001.txt": "one {{ x }}", "a_1990.txt": "two"})
    assert re.findall(r'name="(.*)">\n(.*)\n', prompt) == [
        ("z_2001.txt", "one {{ x }}"),
        ("a_1990.txt", "two"),
    ]
    assert f"{TASK.question}\n\nThere are " in prompt and prompt.endswith(TASK.answer_format)


async def test_a_large_corpus_gives_its_best_passages_and_fills_the_window(tmp_path, endpoint):
    prompt = await prompt_sent(tmp_path, endpoint, LARGE)
    assert "zebra kind: 417" in prompt
    assert 4500 < count_tokens(prompt) < 7000 / 1.15
    [note] = [event for event in journal_events(tmp_path) if event.name == "context"]
    assert note.data["holds"] == "passages"
    assert note.data["hits"][0][0] == "a.txt"


@pytest.mark.parametrize(("spare", "is_whole"), [(4096, True), (2000, False)])
async def test_a_protocol_that_cuts_nothing_is_kept_or_the_score_is_unofficial(
    tmp_path, endpoint, spare, is_whole
):
    tokens = count_tokens("".join(LARGE.values())) + 100
    task = Task("q1", "Zebra?", whole_prompt_tokens=tokens)
    window = {"context_window": tokens + spare}
    prompt = await prompt_sent(tmp_path, endpoint, LARGE, task=task, backbone=window, margin=1)
    assert all(text in prompt for text in LARGE.values()) == is_whole
    departures = Direct(name="direct").departures(backbone_at(endpoint, **window), [task, TASK])
    assert [text[:24] for text in departures] == ([] if is_whole else ["1 of the benchmark's 2 p"])


async def test_the_limit_holds_under_a_large_window(tmp_path, endpoint):
    prompt = await prompt_sent(
        tmp_path, endpoint, LARGE, backbone={"context_window": 10**6}, most_tokens=3000
    )
    assert 2000 < count_tokens(prompt) <= 3000


async def test_figures_fit_a_tokenizer_that_splits_digits_and_leave_room_for_the_reply(tmp_path, endpoint):
    figures = "".join(f"harbour {number * 7919**2} {number * 104729**2}\n" for number in range(3000))
    backbone = {"context_window": 20_000, "max_output_tokens": 8000}
    prompt = await prompt_sent(tmp_path, endpoint, {"a.txt": figures}, backbone=backbone)
    singly = sum(map(count_tokens, re.split(r"(\d)", prompt)))
    assert 8000 < singly <= 12_000


async def test_what_the_prompt_puts_around_many_small_documents_is_counted(tmp_path, endpoint):
    files = {f"a rather long name for the note numbered {number}.txt": "harbour" for number in range(400)}
    prompt = await prompt_sent(tmp_path, endpoint, files, most_tokens=500, task=TASK)
    assert "<document" in prompt
    assert count_tokens(prompt) <= 500


async def test_middle_truncation_keeps_both_ends_of_a_benchmarks_own_prompt(tmp_path, endpoint):
    own = "READ\n{% for document in documents %}{{ document.text }}{% endfor %}ASK {{ task.question }}"
    task = Task("q1", "Why?", direct_prompt=own)
    prompt = await prompt_sent(
        tmp_path, endpoint, LARGE, task=task, too_long="truncate_middle", most_tokens=900
    )
    assert prompt.startswith("READ\nOPENING\n")
    assert prompt.endswith("CLOSING\nASK Why?")
    assert "zebra" not in prompt
    assert 890 < count_tokens(prompt) <= 900


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (say("41", finish_reason="length"), Outcome.NO_ANSWER),
        (say(" "), Outcome.NO_ANSWER),
        (Error(400, "This model's maximum context length is 8000 tokens."), Outcome.CONTEXT_OVERFLOW),
    ],
)
async def test_a_call_that_gives_no_answer_is_not_made_again(tmp_path, endpoint, reply, outcome):
    limited = {"context_window": 8000, "max_output_tokens": 20}
    with pytest.raises(Ended) as ended:
        await prompt_sent(tmp_path, endpoint, {"a.txt": "one"}, reply=reply, backbone=limited)
    assert (ended.value.outcome, len(endpoint.requests)) == (outcome, 1)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({}, "Set backbone.context_window"), ({"context_window": 4096, "max_output_tokens": 4096}, "no room")],
)
def test_an_unknown_or_full_window_is_refused(settings, advice):
    backbone = OpenAICompatible(name="b", model="m", base_url="http://127.0.0.1:1/v1", **settings)
    with pytest.raises(BadInput, match=advice):
        Direct(name="direct").check(backbone, "corpus")


def test_it_names_only_what_can_change_its_result():
    assert Direct(name="direct").uses("corpus") == {"context_window", "retriever", "task_seconds"}
    assert "retriever" not in Direct(name="direct", too_long="truncate_middle").uses("corpus")


@pytest.mark.parametrize("too_long", ["retrieve", "truncate_middle"])
async def test_a_prompt_that_our_margin_left_too_long_is_shortened(tmp_path, endpoint, too_long):
    def counts_half_as_much_again(body):
        if 1.5 * count_tokens(body["messages"][0]["content"]) > 8000:
            return Error(400, "This model's maximum context length is 8000 tokens.")
        return say("417")

    endpoint.script = counts_half_as_much_again
    model, corpus = backbone_at(endpoint, context_window=8000), corpus_of(tmp_path, LARGE)
    for resume in (False, True):
        with open_episode(tmp_path, model, task=TASK, corpus=corpus, resume=resume) as episode:
            assert (await Direct(too_long=too_long).run(episode)).text == "417"
        assert len(endpoint.requests) == 2
