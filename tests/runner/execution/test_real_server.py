"""Faults of the set-up, with llama.cpp's own server."""

import subprocess
import sys

import pytest

from tests.support.cli import leaderboard
from tests.support.sweeps import rows
from tests.support.tiny_model import write_tiny_model

WINDOW = 1024
# Four slots share one cache, as they do when llama-server is started without -np.
SERVER = """
import os, sys, xllamacpp
settings = xllamacpp.CommonParams()
settings.model.path, settings.n_ctx = sys.argv[1], int(sys.argv[2])
settings.n_parallel, settings.kv_unified, settings.n_predict = 4, True, 600
settings.sampling.temp = 0
settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = 1
settings.ui = False
server = xllamacpp.Server(settings)
print(server.listening_address, flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    model = write_tiny_model(tmp_path_factory.mktemp("model") / "tiny.gguf", WINDOW)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER, model, str(WINDOW)], text=True, **pipes) as server:
        yield server.stdout.readline().strip()


@pytest.fixture
def ask(cli, address, store, tmp_path):
    def run(questions, *overrides, status):
        file = tmp_path / "questions.csv"
        file.write_text("question,answer\n" + "".join(f"{question},1\n" for question in questions))
        backbone = ["backbone=openai_compatible", "backbone.model=tiny", f"backbone.base_url={address}/v1"]
        sweep = ["harness=direct", "benchmark=custom", f"benchmark.questions={file}", "executor=local"]
        return cli("run", f"output_dir={store}", *backbone, *sweep, *overrides, status=status)

    return run


def test_calls_that_fill_the_shared_cache_together_are_made_again(ask, store):
    questions = [f"What is {number}?" for number in range(8)]
    ask(questions, "backbone.context_window=128000", "backbone.max_output_tokens=500", status=0)
    assert any(row["name"] == "overloaded" for row in rows(store, "events"))
    assert leaderboard(store)[0]["endings"] == {"no_answer": 8}


def test_a_window_smaller_than_declared_is_named(ask):
    done = ask(["Is it so? " * 200], "backbone.context_window=128000", status=1)
    assert f"set backbone.context_window to {WINDOW}" in done.err


def test_the_servers_own_limit_on_a_reply_is_named(ask):
    done = ask(["What is it?"], "backbone.context_window=128000", status=1)
    assert "cut off after 600 tokens" in done.err
