"""Runs the command as a user does."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from runner.cli.main import main

COMMAND = str(Path(sys.executable).with_name("harnessgrid"))


def harnessgrid(*arguments, status=0, here=False, **options):
    """`here` runs it in this process, which saves seconds of imports."""
    command = [COMMAND, *map(str, arguments)]
    if here:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            done = subprocess.CompletedProcess(command, main(command[1:]), out.getvalue(), err.getvalue())
    else:
        done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run(store, endpoint, *overrides, **options):
    """In process, since Ray may start only in a network namespace of its own."""
    return harnessgrid(
        "run", f"output_dir={store}", "executor=local", *endpoint.overrides, *overrides, **options
    )


def leaderboard(store, *arguments):
    return json.loads(harnessgrid("leaderboard", store, "--format", "json", *arguments, here=True).stdout)
