"""A supervisor stops a part of a run while the rest goes on."""

import asyncio
from collections import Counter

import pytest

from runner.execution import launch
from runner.execution.scheduling.supervisor import Supervisor
from tests.support.endpoint import tool_names
from tests.support.sweeps import rows, solver, write_benchmark


@pytest.mark.parametrize("at_once", [False, True])
def test_a_stopped_cell_is_resumed_by_the_next_run(at_once, sweep, store, tmp_path, endpoint, monkeypatch):
    class StopsReact(Supervisor):
        has_stopped = False

        def tick(self, scheduler):
            if any(map(tool_names, endpoint.requests)):
                scheduler.stop(lambda job: job.labels["harness"] == "react", "it was told to", at_once)
                self.has_stopped = True

    async def waits_for_the_stop(body):
        while tool_names(body) and not supervisor.has_stopped:
            await asyncio.sleep(0.01)
        if at_once and tool_names(body):
            await asyncio.Event().wait()
        return solver(body)

    supervisor, endpoint.script = StopsReact(), waits_for_the_stop
    both = ["harness=react,direct", "concurrency=1", *write_benchmark(tmp_path, 6)]
    with monkeypatch.context() as patch:
        carry_out = launch.carry_out
        patch.setattr(launch, "carry_out", lambda *given: carry_out(*given[:5], [supervisor]))
        sweep(*both, status=1)
    endings = Counter((row["harness"], row["outcome"], row["reason"]) for row in rows(store))
    assert endings == {("direct", "answered", None): 6, ("react", "interrupted", "it was told to"): 1}

    endpoint.script = solver
    sweep(*both)
    assert len(endpoint.requests) == 6 * (1 + 4) + at_once
