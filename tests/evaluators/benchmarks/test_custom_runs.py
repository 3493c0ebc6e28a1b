"""The user's own questions, from the command line to the table."""

import json
import shutil
from pathlib import Path

import pytest

from evaluators.scoring.grader import decode_key, encode_key
from tests.support.corpora import write_files
from tests.support.endpoint import call, say, tool_names, tool_results
from tests.support.sweeps import rows


@pytest.fixture
def run(cli, endpoint, tmp_path):
    def run(questions, *overrides, status=0):
        (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, questions)))
        endpoint.requests.clear()
        custom = ["benchmark=custom", f"benchmark.questions={tmp_path / 'q.jsonl'}"]
        place = [f"output_dir={tmp_path / 'store'}", "executor=local"]
        return cli("run", *place, *endpoint.overrides, *custom, *overrides, status=status)

    return run


def scores(cli, tmp_path, metric):
    board = json.loads(cli("leaderboard", tmp_path / "store", "--format", "json").out)
    return {row["harness"]: row[metric] for row in board}


def test_without_a_corpus_the_questions_are_closed_book(run, cli, endpoint, tmp_path):
    def calculating(body):
        if not tool_names(body):
            return say(r"$\boxed{1{,}200}$")
        results = tool_results(body)
        return call("submit", answer=results[-1]) if results else call("calculate", code="30 * 40")

    endpoint.script = calculating
    question = {"problem": "What is 30 times 40?", "answer": 1200}
    settings = ["benchmark.columns.question=problem", "retriever=bm25,bm25_plain"]
    done = run([question], *settings)
    assert "Skipped longharness x custom: it cannot work on closed-book" in done.err
    assert scores(cli, tmp_path, "exact_match") == {"direct": 1, "react": 1}
    assert sorted(map(tool_names, endpoint.requests)) == [[], *[["calculate", "submit"]] * 2]
    assert not any(word in json.dumps(endpoint.requests).lower() for word in ("document", "search", "corpus"))

    run([{"problem": "And 60 times 20?", "answer": 1200}, question | {"answer": 7}], *settings)
    assert len(endpoint.requests) == 3
    assert "30 times 40" not in json.dumps(endpoint.requests)


def test_a_question_sees_only_its_own_documents_and_the_run_says_what_it_left_out(run, endpoint, tmp_path):
    files = {"a.txt": "Le café coûte 5 €".encode("utf-16"), "b.txt": "Tea costs 4", "logo.png": b"\0"}
    write_files(tmp_path / "docs", files)
    endpoint.script = lambda body: say("5")
    question = {"question": "How much?", "answer": 5, "documents": ["a.txt"]}
    done = run([question], f"benchmark.corpus={tmp_path / 'docs'}", "harness=direct")
    prompt = endpoint.requests[0]["messages"][0]["content"]
    assert ("coûte 5 €" in prompt, "Tea" in prompt) == (True, False)
    assert "1 file (logo.png)" in done.err


def test_a_judges_prompt_takes_columns_in_run_and_score_and_no_verdict_is_paid_twice(
    run, cli, endpoint, tmp_path
):
    endpoint.script = lambda body: say("It fits.\nVerdict: CORRECT" if body["model"] == "judge" else "Oslo")
    judge = ["judge=openai_compatible", f"judge.base_url={endpoint.url}", "judge.model=judge"]
    settings = ["benchmark.grader=judge", "harness=direct", *judge]
    questions = [{"question": "Name a port.", "rubric": "Any port in Norway", "Level": "easy"}]
    run(questions, *settings)
    assert "Any port in Norway" in json.dumps(endpoint.requests[1])
    assert "Norway" not in json.dumps(endpoint.requests[0])
    assert scores(cli, tmp_path, "accuracy") == {"direct": 1}

    write_files(
        tmp_path, {"good.txt": "{level}: {candidate_answer}", "bad.txt": "{levle}: {candidate_answer}"}
    )
    good, bad = (f"benchmark.judge_prompts.user=@{tmp_path / name}" for name in ("good.txt", "bad.txt"))
    assert "Did you mean 'level'?" in run(questions, *settings, bad, status=2).err
    assert "{levle}" in cli("score", tmp_path / "store", "executor=local", bad, status=2).err
    cli("score", tmp_path / "store", "executor=local", good)
    assert [request["messages"][-1]["content"] for request in endpoint.requests] == ["easy: Oslo"]
    run(questions, *settings, good)
    assert not endpoint.requests


def test_in_a_store_of_format_1_the_numeric_grader_is_still_officeqas(cli, tmp_path):
    store = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "format-1", tmp_path / "store")
    table, grades = cli("leaderboard", store).out, rows(store, "grades")
    assert "OfficeQA rules" in table
    for _ in ("migrating", "migrated"):
        assert cli("score", store, status=1).out == table
        assert len(rows(store, "grades")) == len(grades)
    assert all(encode_key(decode_key(task["key"]))[1] == task["key_id"] for task in rows(store, "tasks"))
    assert "numeric match" in cli("score", store, "benchmark.grader=numeric", status=1).out
