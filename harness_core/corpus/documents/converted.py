"""What a reader makes of a file."""

from typing import NamedTuple


class Converted(NamedTuple):
    text: str
    # What the user should know about how the file was read, as a phrase that can follow its name.
    note: str = ""


class Unreadable(Exception):
    """The message gives the cause and the remedy, and follows the file's name."""
