"""The error for anything that the user can put right."""

import difflib
from collections.abc import Iterable


class BadInput(Exception):
    """Raised for a mistake that the user can put right, such as a wrong setting or an unreadable file.

    The command shows the message without a traceback and exits with status 2. If you raise it in an
    extension, name the cause and the next step.
    """


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to a mistyped one."""
    names = sorted(valid)
    in_a_group = [each for each in names if each.partition(".")[2] == name]
    if close := in_a_group or difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Valid names: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
