"""Makes the commands that only work on a store start sooner. They run no code of the user's."""

import gc
import os
import sys

STORE_COMMANDS = {"leaderboard", "compare", "show", "drop", "grade", "report", "view", "export"}


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command does not use pandas.", name=name)


def skip_needless_work() -> None:
    """It changes the whole process, so only the command itself may call it."""
    # Arrow imports pandas wherever that is installed, which takes as long as reading a large store.
    sys.meta_path.insert(0, _NoPandas())
    # NumPy and SciPy each start a thread for every core, which spin although no matrix is multiplied.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and traces make many objects and little garbage.
    gc.set_threshold(100_000)
