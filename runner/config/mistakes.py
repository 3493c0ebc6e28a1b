"""Collects the mistakes in a user's input, so that one message can name them all."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness_core.errors import BadInput


class Mistakes:
    """The messages so far, in order and without repeats."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        # The keys and groups whose value is unknown because of a mistake.
        self.unresolved: set[str] = set()

    def add(self, message: str, key: str | None = None) -> None:
        """Records the message, and marks `key` as unresolved."""
        if message not in self.messages:
            self.messages.append(message)
        if key:
            self.unresolved.add(key)

    @contextmanager
    def collecting(self, key: str | None = None) -> Iterator[None]:
        """Records a `BadInput` that the block raises, as `add` does, and carries on."""
        try:
            yield
        except BadInput as error:
            self.add(str(error), key)

    def concern(self, group: str) -> bool:
        """Whether the group, or any key in it, is unresolved."""
        return any(key.partition(".")[0] == group for key in self.unresolved)

    def raise_all(self) -> None:
        if self.messages:
            raise BadInput("\n".join(self.messages))
