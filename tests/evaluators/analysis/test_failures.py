"""Failure kinds, on the traces of real harnesses."""

import json

import pytest

from evaluators.analysis.cells import read_cells
from evaluators.analysis.failures import FailureKind, failure_kinds
from evaluators.analysis.results import read_results
from evaluators.benchmarks.revisions.benchmark import Revisions
from evaluators.scoring.grader import Key
from harness_core.harnesses.direct import Direct
from harness_core.harnesses.react import React
from tests.support.agent_clis import require_clis, shell_call
from tests.support.endpoint import call, calls, say, tool_names, tool_results
from tests.support.episodes import journal_events
from tests.support.longharness import GIVE_UP, READ_APRIL, READ_MARCH, REPORTS, corpus_of, play
from tests.support.machine import require_program
from tests.support.stores import StoreBuilder
from tests.support.sweeps import rows

BY_ROW = Key("4400", sources=("april.txt",), evidence=(("april.txt", "January|4,400|310"),))
BY_DOCUMENT = Key("4400", sources=("april.txt",))
FINDS_APRIL = call("search", query="revised outlays January")
FINDS_MARCH = call("search", query="February", document="march.txt")
READS_ITS_TITLE = call("read", document="april.txt", start_line=1, end_line=1)


def kinds_in(builder):
    store = builder.write()
    (kinds,) = failure_kinds([store], read_results([store], read_cells(store))).values()
    return list(kinds.values())


def kind_of(folder, key):
    builder = StoreBuilder(folder / "store").benchmark("quiz", 1, key=key).cell("agent", [0])
    (kind,) = kinds_in(builder.trace(journal_events(folder)))
    return kind


@pytest.mark.parametrize(
    ("key", "script", "kind"),
    [
        (BY_ROW, [FINDS_MARCH, READ_MARCH], FailureKind.NEVER_RETRIEVED),
        (BY_ROW, [FINDS_APRIL, READ_MARCH], FailureKind.UNREAD),
        (BY_ROW, [READS_ITS_TITLE], FailureKind.UNREAD),
        (BY_ROW, [call("read", document="nothing.txt")], FailureKind.NEVER_RETRIEVED),
        (
            BY_ROW,
            [calls(("search", {"query": "January"}), ("read", {"document": "april.txt"}))],
            FailureKind.READ_BUT_WRONG,
        ),
        (Key("1", evidence=(("april.txt", "400|310"),)), [READ_APRIL], FailureKind.READ_BUT_WRONG),
        (Key("1", evidence=(("april.txt", "00|310"),)), [READ_APRIL], FailureKind.UNREAD),
        (BY_DOCUMENT, [READ_MARCH], FailureKind.NEVER_RETRIEVED),
        (BY_DOCUMENT, [FINDS_APRIL], FailureKind.UNREAD),
        (BY_DOCUMENT, [READ_APRIL], FailureKind.READ_BUT_WRONG),
        (Key("4400"), [READ_APRIL], FailureKind.UNKNOWN),
    ],
)
async def test_how_far_an_agent_got(tmp_path, key, script, kind):
    await play(React(name="react"), tmp_path, [*script, GIVE_UP])
    assert kind_of(tmp_path, key) == kind


async def test_a_single_call_has_read_what_its_prompt_held(tmp_path):
    await play(Direct(name="direct"), tmp_path, [say("7")], backbone_settings={"context_window": 8000})
    assert kind_of(tmp_path, BY_DOCUMENT) == FailureKind.READ_BUT_WRONG


def test_an_agent_cli_has_read_what_it_printed_and_an_unseen_row_proves_nothing(tmp_path, cli, endpoint):
    require_clis()
    require_program("bwrap")
    printing, silent = Revisions(name="revisions", documents=24, questions=2).load().items

    def script(body):
        if tool_results(body):
            return call("submit", answer="987654321")
        documents = sorted(printing.key.sources) if printing.task.question in str(body["messages"]) else []
        return calls(
            shell_call(tool_names(body), f"cd /documents; grep -n '|' {' '.join(documents)} /dev/null")
        )

    endpoint.script = script
    sweep = "harness=codex,claude_code", "benchmark.documents=24", "benchmark.questions=2"
    cli("run", f"output_dir={tmp_path}", "executor=local", *endpoint.overrides, *sweep)
    task_of = {row["episode_id"]: row["task_id"] for row in rows(tmp_path)}
    found = json.loads(cli("leaderboard", tmp_path, "--table", "failures", "--format", "json").out)
    assert [{task_of[episode]: kind for episode, kind in row["episodes"].items()} for row in found] == [
        {printing.task.id: FailureKind.READ_BUT_WRONG, silent.task.id: FailureKind.UNKNOWN}
    ] * 2


def test_endings_and_answers_come_first_and_missing_episodes_have_no_kind(tmp_path):
    near = {"exact_match": 0, "within_5pct": 1}
    results = ["budget_exhausted", "timeout", "context_overflow", "no_answer", near | {"superseded": 1}, near]
    builder = StoreBuilder(tmp_path).benchmark("quiz", 10, metrics=("exact_match", "within_5pct"))
    assert kinds_in(builder.cell("react", [*results, 0, 1, "provider_error", None])) == [
        *(FailureKind.OUT_OF_BUDGET, FailureKind.OUT_OF_BUDGET, FailureKind.OVERFLOW, FailureKind.NO_ANSWER),
        *(FailureKind.SUPERSEDED, FailureKind.WITHIN_5PCT, FailureKind.UNKNOWN),
    ]


@pytest.mark.parametrize("key", [BY_ROW, BY_DOCUMENT])
async def test_a_single_call_never_retrieved_what_did_not_fit(tmp_path, key):
    filler = {f"figure{number}.txt": "What was the figure? It was high.\n" * 20 for number in range(30)}
    corpus, window = corpus_of(tmp_path, REPORTS | filler), {"context_window": 2000}
    await play(Direct(name="direct"), tmp_path, [say("7")], corpus=corpus, backbone_settings=window)
    assert kind_of(tmp_path, key) == FailureKind.NEVER_RETRIEVED
