from tests.support.endpoint import say


def test_several_judges_each_get_a_table_and_their_agreement(sweep, cli, store, endpoint):
    sweep()

    def judge(body):
        is_wrong = body["model"] == "strict" and "figure 0?" in str(body["messages"])
        is_wrong |= "figure 1?" in str(body["messages"])
        return say("INCORRECT" if is_wrong else "CORRECT")

    endpoint.script = judge
    judges = [
        override.replace("backbone", "judge") for override in endpoint.overrides if ".model" not in override
    ]
    printed = cli("score", store, "benchmark.grader=judge", *judges, "judge.model=strict,lenient").out
    strict, lenient, agreement = printed.split("Grader: ")
    assert "(strict)" in strict and "50.0" in strict and "75.0" in lenient
    assert "(lenient)" in agreement and "0.50" in agreement and " q0 " in agreement
