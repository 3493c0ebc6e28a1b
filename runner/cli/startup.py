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
    """This changes the whole process, so call it only from the command line's entry point."""
    # Arrow imports pandas wherever that is installed, which takes as long as reading a large store.
    sys.meta_path.insert(0, _NoPandas())
    # NumPy and SciPy would each start a spinning thread for every core, which these commands never use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and traces create many objects but little garbage, so collect less often.
    gc.set_threshold(100_000)
