"""Hands a model's Python to `interpreter.py`, and ends it if it outgrows its limits."""

import asyncio
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness_core.outcomes import Ended, Outcome

MODULES = (
    "math", "statistics", "fractions", "decimal", "cmath", "numbers", "random", "itertools", "functools",
    "operator", "collections", "bisect", "heapq", "datetime", "calendar", "re", "json", "string", "copy",
    "pprint", "dataclasses", "typing",
)  # fmt: skip
# The limit is on CPU time, so that a busy machine cannot change a result.
CPU_SECONDS = 2
_MEMORY_BYTES = 256_000_000
_WALL_SECONDS = 300
_LONGEST_RESULT = 4000
_WATCH_SECONDS = 0.02
_SCRIPT = Path(__file__).with_name("interpreter.py")

# Each thread has one interpreter, started on first use.
_threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 4) + 1, "calculator")
_own = threading.local()


async def run_python(code: str, inputs: dict[str, Any] | None = None) -> tuple[str, bool]:
    """What the code printed and its last expression's value, and whether it ran without an error."""
    request = json.dumps({"code": code, "inputs": inputs or {}}).encode()
    reply = await asyncio.get_running_loop().run_in_executor(_threads, _ask, request)
    text, error = reply["text"].rstrip().lstrip("\n"), reply["error"]
    if len(text) > _LONGEST_RESULT:
        text = f"{text[:_LONGEST_RESULT]} [cut]"
    if error:
        return f"Error: {error}" + (f"\nPrinted before that:\n{text}" if text else ""), False
    if not text:
        return "The code gave no result. End it with an expression, or print what you need.", False
    return text, True


def _ask(request: bytes) -> dict[str, str]:
    process: subprocess.Popen[bytes] | None = getattr(_own, "process", None)
    if process is None or process.poll() is not None:
        process = _own.process = _start()
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(request + b"\n")
        process.stdin.flush()
    deadline = time.monotonic() + _WALL_SECONDS
    waiting = select.poll()
    waiting.register(process.stdout, select.POLLIN)
    while not waiting.poll(_WATCH_SECONDS * 1000):
        # macOS does not hold a process to a limit on memory, so it is watched from here.
        if (is_too_large := _memory_of_children(process.pid) > _MEMORY_BYTES) or time.monotonic() > deadline:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            return {"text": "", "error": "MemoryError" if is_too_large else "the code took too long"}
    if not (line := process.stdout.readline()):
        reason = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        raise Ended(Outcome.SANDBOX_ERROR, f"the calculator's process ended: {reason or 'it was killed'}")
    reply: dict[str, str] = json.loads(line)
    return reply


def _start() -> subprocess.Popen[bytes]:
    limits = {"seconds": CPU_SECONDS, "bytes": _MEMORY_BYTES, "characters": 2 * _LONGEST_RESULT}
    # It inherits no API key. The fixed hash seed keeps sets in one order, so the same code gives the same
    # result.
    variables = {"PYTHONHASHSEED": "0", "TZ": "UTC"}
    variables |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    return subprocess.Popen(
        [sys.executable, "-S", "-P", _SCRIPT, json.dumps(limits | {"modules": MODULES})],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=variables,
        cwd="/",
        start_new_session=True,
    )


def _memory_of_children(process_id: int) -> int:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return sum(child.memory_info().rss for child in psutil.Process(process_id).children())
    return 0
