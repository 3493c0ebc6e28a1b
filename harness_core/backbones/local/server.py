"""llama.cpp's server on a loopback port, as a child process. This file is also the child's program."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from harness_core.errors import BadInput
from harness_core.secrets import keep_secret

# The server has one slot, which episodes share. This cache keeps each one's context between its turns.
_PROMPT_CACHE_MIB = 2048
# OpenMP's threads wait for each other after every operation. If they spin for long on a busy machine,
# generation slows tenfold or more.
_SPINS_BEFORE_SLEEP = 3000
_WARNINGS_ONLY = 2
_SHOWN_LOG_LINES = 5


@contextmanager
def running_server(model: Path, window: int, threads: int | None) -> Iterator[tuple[str, str]]:
    """Starts the server, and yields its address and its API key."""
    key = secrets.token_urlsafe()
    keep_secret(key)
    request = {"model": str(model), "window": window, "threads": threads or _usable_cores(), "key": key}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={"GOMP_SPINCOUNT": str(_SPINS_BEFORE_SLEEP), **os.environ},
            start_new_session=True,  # Ctrl-C must not reach it, so that calls in flight can finish.
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            print(json.dumps(request), file=child.stdin, flush=True)
            if not (address := child.stdout.readline().strip()):
                log.seek(0)
                raise BadInput(
                    f"llama.cpp cannot load {model}:\n{''.join(log.readlines()[:_SHOWN_LOG_LINES])}"
                )
            if (served := _served_window(address, key)) < window:
                raise BadInput(
                    f"{model} takes at most {served:,} tokens. Set backbone.context_window={served}."
                )
            yield address, key
        finally:
            child.kill()


def _served_window(address: str, key: str) -> int:
    """llama.cpp silently cuts the window down to the one that the model was trained for."""
    request = urllib.request.Request(f"{address}/props", headers={"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return int(json.load(reply)["default_generation_settings"]["n_ctx"])


def _usable_cores() -> int:
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return cores - 1 if cores > 2 else cores


def _serve() -> None:
    try:
        import xllamacpp
    except ImportError as error:
        sys.exit(f"{error}\nllama.cpp needs the OpenMP library. On Debian or Ubuntu, install libgomp1.")

    request = json.loads(sys.stdin.readline())
    settings = xllamacpp.CommonParams()
    settings.model.path = request["model"]
    settings.n_ctx = request["window"]
    settings.n_parallel = 1
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = request["threads"]
    settings.cache_ram_mib = _PROMPT_CACHE_MIB
    # Otherwise a request that begins like the last one overwrites that one's context without saving it.
    settings.slot_prompt_similarity = 0.0
    settings.api_keys = [request["key"]]
    settings.ui = False
    settings.verbosity = _WARNINGS_ONLY
    try:
        server = xllamacpp.Server(settings)
        print(server.listening_address, flush=True)
        sys.stdin.read()  # Returns when the parent is gone, however it ended.
    except RuntimeError as error:
        print(error, file=sys.stderr, flush=True)
    os._exit(0)  # The server's own shutdown would wait for a reply that nobody wants.


if __name__ == "__main__":
    _serve()
