"""The `harnessgrid` command. Each subcommand's module is imported only when it is used."""

import argparse
import importlib
import io
import os
import shlex
import sys
from collections.abc import Sequence

from harness_core.errors import BadInput, nearest
from runner.cli.startup import STORE_COMMANDS, skip_needless_work

# Each has a module in `commands/` with `add_arguments(parser)` and `main(arguments) -> exit status`.
COMMANDS = {
    "run": "Run the episodes that the store lacks, grade them and print the leaderboard.",
    "plan": "Show the cells, the episodes to reuse and to run, and a cost forecast. Calls no model.",
    "doctor": "Check keys, data, the sandbox and agent CLIs, and run three turns of each harness.",
    "list": "List the options of each config group.",
    "search": "Show what an agent's search finds.",
    "score": "Grade stored episodes again, without running a harness.",
    "leaderboard": "Print a store's scores.",
    "compare": "Compare cells task by task, with an interval and a p-value.",
    "show": "Print one episode's trace, even while it runs.",
    "replay": "Rerun an episode's harness on its stored replies, for debugging. Calls no model.",
    "drop": "Withdraw episodes or whole cells, and stop them if they are running.",
    "grade": "Record your own grade for an episode. The grader's grade is kept too.",
    "report": "Write tables, plots and traces as one self-contained HTML file.",
    "view": "Serve the report as a live page, to this machine only.",
    "bundle": "Write a config folder from which anyone can run the same sweep.",
    "export": "Write episodes as trajectories in Harbor's ATIF format.",
}
BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Documents and replies hold characters that the terminal's encoding may lack.
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None and STORE_COMMANDS.intersection(sys.argv[1:2]):
        skip_needless_work()
    try:
        return _dispatch(sys.argv[1:] if argv is None else list(argv))
    except BadInput as error:
        _report(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Without this, Python complains again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        _report(error)
        return 1


def _report(error: Exception) -> None:
    from runner.console import say

    say(f"harnessgrid: {error}")


def _dispatch(argv: list[str]) -> int:
    if argv == ["--version"]:
        from importlib.metadata import version

        print(f"harnessgrid {version('harnessgrid')}")
        return 0
    if not argv or argv[0] in ("-h", "--help"):
        print("usage: harnessgrid COMMAND [ARGUMENTS]\n\nSweep backbone x harness x budget x benchmark.\n")
        print(*(f"  {name:<12} {summary}" for name, summary in COMMANDS.items()), sep="\n")
        print("\n`harnessgrid COMMAND --help` lists a command's arguments.")
        return 0 if argv else BAD_INPUT
    name, *rest = argv
    if "=" in name:
        raise BadInput(f"A command comes first, as in: harnessgrid run {shlex.join(argv)}")
    if name not in COMMANDS:
        raise BadInput(f"There is no command '{name}'. {nearest(name, COMMANDS)}")
    command = importlib.import_module(f"runner.cli.commands.{name}")
    parser = argparse.ArgumentParser(prog=f"harnessgrid {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    arguments, unknown = parser.parse_known_intermixed_args(rest)
    if unknown:
        advice = ". Settings take no dashes: write KEY=VALUE, as in limit=5" * ("overrides" in arguments)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    status: int = command.main(arguments)
    return status
