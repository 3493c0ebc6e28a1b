"""Whole runs of the real mini-swe-agent, OpenCode and OpenAI Agents SDK, against a scripted endpoint."""

import psutil
import pytest

import harnessgrid
from tests.support.agent_clis import require_installer, shell_call
from tests.support.endpoint import call, calls, say, tool_names, tool_results
from tests.support.machine import ROOT, require_program

SOLUTION = ROOT / "evaluators/benchmarks/harbor/terminal-mini/restore-backup/solution/solve.sh"
TERMINAL = "benchmark=terminal_mini", "tasks=[restore-backup]"
PRICES = "backbone.price.input=1", "backbone.price.output=1000", "backbone.max_output_tokens=1000"


@pytest.fixture(params=["mini_swe_agent", "opencode", "openai_agents_harness.OpenAIAgents"])
def run(request, tmp_path, endpoint, monkeypatch):
    require_installer()
    require_program("bwrap")
    monkeypatch.chdir(ROOT / "examples")
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/report.txt").write_text("Revenue was 4,400.\n")
    (tmp_path / "questions.csv").write_text("question,answer\nWhat was the revenue?,4400\n")
    question = f"benchmark.questions={tmp_path}/questions.csv", f"benchmark.corpus={tmp_path}/documents"

    def episode(*overrides):
        before = set(psutil.Process().children(recursive=True))
        benchmark = () if TERMINAL[0] in overrides else ("benchmark=custom", *question)
        common = f"harness={request.param}", f"output_dir={tmp_path}/store", "executor=local", *PRICES
        (row,) = harnessgrid.run(*endpoint.overrides, *common, *benchmark, *overrides).episodes().to_pylist()
        assert set(psutil.Process().children(recursive=True)) <= before
        assert row["cost_usd"] == pytest.approx((endpoint.input_tokens + 1000 * endpoint.output_tokens) / 1e6)
        return row

    return episode


def finish(offered, answer):
    if offered == ["bash"] and answer == "Done.":
        return call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo Done.")
    if offered == ["bash"]:
        return call("bash", command=f"echo {answer} >/tmp/answer; echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    return call("submit", answer=answer) if "submit" in offered else say(answer)


def look(offered):
    if "search" in offered:
        return call("search", query="revenue")
    return calls(shell_call(offered, "grep -r Revenue /documents"))


def test_a_corpus_question(run, endpoint):
    def script(body):
        offered, results = tool_names(body), tool_results(body)
        return finish(offered, "4400" if "4,400" in results[0] else "0") if results else look(offered)

    endpoint.script = script
    row = run()
    assert (row["outcome"], row["exact_match"], row["turns"]) == ("answered", 1, 2), row["reason"]


def test_a_terminal_task(run, endpoint):
    def script(body):
        offered = tool_names(body)
        solve = shell_call(offered, f"bash <<'END'\n{SOLUTION.read_text()}END")
        return finish(offered, "Done.") if tool_results(body) else calls(solve)

    endpoint.script = script
    row = run(*TERMINAL)
    assert (row["answer"], row["success"], row["turns"]) == ("Done.", 1, 2), row["reason"]


def test_it_stops_at_its_turns(run, endpoint):
    endpoint.script = lambda body: look(tool_names(body))
    assert (run("budget.turns=2")["outcome"], len(endpoint.requests)) == ("budget_exhausted", 2)


def test_it_stops_at_the_cap(run, endpoint):
    endpoint.script = lambda body: (
        look(tool_names(body)) | {"usage": {"prompt_tokens": 9, "completion_tokens": 999}}
    )
    row = run("max_cost_usd=2.5")
    assert (row["outcome"], len(endpoint.requests)) == ("interrupted", 2) and row["cost_usd"] < 2.5
