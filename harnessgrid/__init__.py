"""Sweep backbone x agent harness x budget x benchmark, and extend any of them.

`run` runs a sweep, and `load` opens the results of earlier ones. Both return `SweepResults`.

To extend harnessgrid, subclass `Harness`, `Benchmark`, `Grader`, `Retriever` or `Backbone`. The other names
are the parts that those work with. `harnessgrid.testing` runs a harness in a unit test, with no model.
"""

import importlib
import importlib.util
from functools import cache
from pathlib import Path
from typing import Any


def __getattr__(name: str) -> Any:
    """Imports each name that `__init__.pyi` lists on first use, so that `import harnessgrid` is instant."""
    if name == "__all__":
        return list(_modules_by_name())
    if name == "testing":
        return importlib.import_module("harnessgrid.testing")
    if name not in _modules_by_name():
        raise AttributeError(f"module 'harnessgrid' has no attribute '{name}'")
    _refuse_namesakes()
    value = globals()[name] = getattr(importlib.import_module(_modules_by_name()[name]), name)
    return value


def __dir__() -> list[str]:
    return [*_modules_by_name(), "testing"]


@cache
def _modules_by_name() -> dict[str, str]:
    import ast

    stub = ast.parse(Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def _refuse_namesakes() -> None:
    """Python looks in a script's own folder first, where a file such as `runner.py` hides our package."""
    for package in ("evaluators", "harness_core", "runner"):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and Path(spec.origin).parent != Path(__file__).parents[1] / package:
            raise ImportError(f"Your {spec.origin} hides harnessgrid's own package '{package}'. Rename it.")
