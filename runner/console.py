"""Writes messages for the user, without keys and without the terminal's control codes."""

import math
import sys

from tqdm import tqdm

from evaluators.reports.tables import one_line
from harness_core.secrets import redact


def printable(text: str) -> str:
    """Keeps the line breaks, and spells out any other control character that a model or server sent."""
    return "\n".join(one_line(line.removesuffix("\r").expandtabs()) for line in redact(text).split("\n"))


def say(text: str) -> None:
    """Prints to standard error, above any progress bar."""
    tqdm.write(printable(text), file=sys.stderr)


def figure(value: float) -> str:
    """Formats an amount with two decimals, or with more if it needs them to show two significant digits."""
    return f"{value:,.{max(2, 1 - math.floor(math.log10(value))) if value > 0 else 2}f}"
