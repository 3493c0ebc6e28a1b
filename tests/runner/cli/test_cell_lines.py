"""The line for each cell, as a real terminal receives it."""

import asyncio
import os
import pty
import re
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support.cli import COMMAND
from tests.support.endpoint import Error, tool_names, tool_results
from tests.support.sweeps import question_number, solver


def test_each_cell_shows_its_counts_score_spend_and_warning(overrides, endpoint):
    seen = threading.Event()

    async def script(body):
        if not tool_names(body) and question_number(body) == 2:
            return Error(400, "no such parameter")
        while tool_results(body) and question_number(body) == 3 and not seen.is_set():
            await asyncio.sleep(0.02)
        return solver(body)

    endpoint.script = script
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    prices = ["backbone.price.input=1", "backbone.price.output=1"]
    command = [COMMAND, "run", "--yes", *overrides, "harness=react,direct", *prices]
    wanted = [
        r"react +3/4 +1 +66\.7 +\$0\.0\d+",
        r"direct +3/4 +0 +66\.7 +\$0\.0\d+ +1 failed: .*no such param",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        screen = ""
        with suppress(OSError):  # Linux raises this when the other side has closed.
            while chunk := os.read(ours, 65536):
                screen += chunk.decode(errors="replace")
                if all(re.search(pattern, screen) for pattern in wanted):
                    seen.set()
    os.close(ours)
    assert (seen.is_set(), process.returncode) == (True, 1), screen
