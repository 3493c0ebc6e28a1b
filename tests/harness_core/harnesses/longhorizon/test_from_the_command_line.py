from evaluators.benchmarks.revisions.benchmark import Revisions
from tests.support.cli import leaderboard, run
from tests.support.endpoint import call, tool_names, tool_results
from tests.support.longhorizon import done, execute, failed, passed
from tests.support.machine import ROOT, require_program

SOLUTION = ROOT / "evaluators/benchmarks/harbor/terminal-mini/restore-backup/solution/solve.sh"


def test_it_runs_to_a_leaderboard_on_revisions(tmp_path, endpoint):
    key = Revisions(name="revisions").load().items[1].key
    endpoint.script = [
        *[execute(requirements=["Give the latest figure."]), call("submit", answer=key.superseded_answer)],
        *[call("read", document=key.sources[0]), failed("A later issue revises it.")],
        *[execute(audits=[1]), call("submit", answer=key.answer), passed(key.answer), done(2)],
    ]
    run(tmp_path, endpoint, "harness=longhorizon", "tasks=[q2]", here=True)
    [row] = leaderboard(tmp_path)
    assert (row["harness"], row["scored"], row["exact_match"]) == ("longhorizon", 1, 1)


def test_a_false_success_fails_the_task_under_react_and_is_repaired_under_longhorizon(tmp_path, endpoint):
    def model(body):
        """Its executor does the work only once an audit has said that the work is missing."""
        brief, results = body["messages"][1]["content"], tool_results(body)
        if "decide" in tool_names(body):
            if "Audit 2" in brief:
                return done(2)
            return execute(audits=[1]) if "Audit 1" in brief else execute(requirements=["Restore the site."])
        if "report" in tool_names(body):
            if not results:
                return call("shell", command="test -s /app/restored.txt")
            return passed("Restored.") if "exit code 0" in results[0] else failed("Nothing was restored.")
        if "Nothing was restored." in brief and not results:
            return call("shell", command=SOLUTION.read_text())
        return call("submit", answer="The site is restored.")

    require_program("bwrap")
    endpoint.script = model
    overrides = ["harness=react,longhorizon", "benchmark=terminal_mini", "tasks=[restore-backup]"]
    run(tmp_path, endpoint, *overrides, here=True)
    assert {row["harness"]: row["success"] for row in leaderboard(tmp_path)} == {"react": 0, "longhorizon": 1}
