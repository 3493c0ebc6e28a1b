from tests.support.sweeps import question_number, rows, solver


def test_a_table_says_when_the_model_changed_within_a_cell(sweep, endpoint, store):
    endpoint.script = lambda body: solver(body) | {"model": "m-0301"}
    assert "model version" not in sweep("tasks=[q0,q1]").out
    assert rows(store)[0]["model_versions"] == [{"role": "agent", "version": "m-0301"}]
    endpoint.script = lambda body: (
        solver(body) | {"model": "m-0301" if question_number(body) < 3 else "m-0614"}
    )
    out = " ".join(sweep().out.split())
    assert "The model version changed within a cell" in out
    assert "m-0301 (3 episodes)" in out and "m-0614 (1 episode)" in out
