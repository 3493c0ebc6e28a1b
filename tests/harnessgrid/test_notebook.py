"""A real Jupyter kernel runs sweeps and reads their frames."""

import json
import os
import sys
import tempfile
import threading
import time
from contextlib import contextmanager

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from tests.support.endpoint import say
from tests.support.network import in_own_network
from tests.support.sweeps import solver, wait_until, write_benchmark

PRICES = ["backbone.price.input=1", "backbone.price.output=1"]
HARNESS = '''
import harnessgrid
from harnessgrid import Answer, Arguments, Harness, Message, Tool

ADVICE = "Be brief."

class Unused(Arguments):
    """Never called."""
    word: str

class Guess(Harness):
    add: int = 0

    async def run(self, episode):
        assert Tool("unused", Unused, None).schema.description == "Never called."
        reply = await episode.ask_model([Message("system", ADVICE), Message("user", episode.task.question)])
        return Answer(str(int(reply.message.text) + self.add))
'''


class Notebook:
    def __init__(self, manager, client):
        self.manager, self._client = manager, client

    def run(self, code):
        """What the cell printed, or the name of its exception."""
        printed = []

        def hear(message):
            if message["msg_type"] == "stream" and message["content"]["name"] == "stdout":
                printed.append(message["content"]["text"])

        reply = self._client.execute_interactive(code, output_hook=hear, timeout=300)["content"]
        if reply["status"] == "ok":
            return "".join(printed)
        assert reply["ename"] == "KeyboardInterrupt", "\n".join(reply["traceback"])
        return reply["ename"]

    def value(self, expression):
        return json.loads(self.run(f"import json; print(json.dumps({expression}))"))


@contextmanager
def notebook(folder, overrides, **variables):
    class ThisPython(KernelManager):
        kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])

    manager = ThisPython()
    manager.start_kernel(
        cwd=str(folder),
        env=os.environ | {"NO_COLOR": "1", "IPYTHONDIR": str(folder / "ipython"), **variables},
    )
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        opened = Notebook(manager, client)
        opened.run(f"{HARNESS}\ncommon = {overrides!r}")
        yield opened
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@in_own_network
def test_a_harness_defined_in_a_cell_runs_in_process_and_on_ray(tmp_path, endpoint):
    endpoint.script = solver
    overrides = [*endpoint.overrides, *write_benchmark(tmp_path, 4), "executor.workers=1"]
    with (
        tempfile.TemporaryDirectory(prefix="as-long-as-the-temporary-folder-of-macos-") as temporary,
        notebook(tmp_path, overrides, TMPDIR=temporary) as cells,
    ):
        cells.run("results = harnessgrid.run(*common, harness=['react', Guess])")
        scores = "dict(results.leaderboard().to_pandas()[['harness', 'exact_match']].values.tolist())"
        assert cells.value(scores) == {"react": 0.75, "guess": 0.75}
        assert (
            cells.value("results.compare('harness=guess', 'harness=react')['difference'].to_pylist()[0]") == 0
        )
        assert cells.value("results.episodes().to_pandas().groupby('harness').turns.sum().tolist()") == [
            4,
            16,
        ]
        assert cells.value("results.events().to_pandas().kind.eq('reply').sum().item()") == 20
        assert "75.0" in cells.value("results._repr_html_()")

        cells.run(HARNESS.replace("class Guess", "# A comment.\nclass Guess"))
        cells.run("harnessgrid.run(*common, Guess)")
        assert endpoint.replies == 20

        cells.run("ADVICE = 'Be right.'\nharnessgrid.run(*common, Guess, executor='ray')")
        assert (endpoint.replies, endpoint.requests[-1]["messages"][0]["content"]) == (24, "Be right.")
        cells.run("results = harnessgrid.run(*common, Guess(add=1), executor='ray')")
        assert cells.value(scores) == {"guess": 0}
        assert cells.value("len(harnessgrid.load('outputs/store').episodes())") == 16


def test_interrupting_the_kernel_stops_the_run_and_keeps_what_was_paid_for(tmp_path, endpoint):
    def slow(body):
        time.sleep(0.3)
        return say("101")

    endpoint.script = slow
    overrides = [
        *endpoint.overrides,
        *write_benchmark(tmp_path, 12),
        "executor=local",
        "concurrency=1",
        *PRICES,
    ]
    with notebook(tmp_path, overrides) as cells:

        def interrupt():
            wait_until(lambda: endpoint.replies)
            cells.manager.interrupt_kernel()

        threading.Thread(target=interrupt).start()
        assert cells.run("harnessgrid.run(*common, Guess)") == "KeyboardInterrupt"
        assert cells.value("harnessgrid.load('outputs/store').complete") is False
        assert cells.value("harnessgrid.run(*common, Guess).complete") is True
    assert len(endpoint.requests) == 12
