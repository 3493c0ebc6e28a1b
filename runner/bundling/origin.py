"""Finds what a cell takes from the user's machine, so that the store alone is enough to bundle it later."""

import ast
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from evaluators.benchmarks.benchmark import Benchmark
from harness_core.digests import digest
from harness_core.harnesses.harness import Harness
from harness_core.secrets import REDACTED, redact
from harness_core.settings import Pluggable, Settings
from harness_core.source_code import (
    OUR_PACKAGES,
    SYSTEM_FOLDERS,
    import_folder,
    is_local,
    is_ours,
    package_of,
)
from runner.bundling.definitions import MODULE, main_module_text

# A file that the user's code or a setting names is bundled if it has one of these suffixes.
_PROMPTS_AND_SCRIPTS = {".j2", ".jinja", ".jinja2", ".js", ".md", ".mjs", ".prompt", ".py", ".sh"}
# These are bundled too, except for a benchmark, whose questions and answers they may hold.
_TEXTS = {".json", ".toml", ".txt", ".yaml", ".yml"}
_PROMPT_FOLDER = re.compile(r"\w*(prompt|template)\w*/?")
_MOST_BYTES = 4 << 20
ABSOLUTE_PATH = re.compile(r"(?<![\w.:/~$}-])(?:/[\w.@+-]+){2,}")
_KEY = re.compile(r"\b(?:sk-|hf_|gsk_|xai-|ghp_|github_pat_|AIza|AKIA)(?=[\w-]*\d)[\w-]{16,}")
_OUR_ROOT = Path(__file__).parents[2]


@dataclass
class Origin:
    # The user's source files, by their path in a bundle, with any API key removed.
    files: dict[str, bytes] = field(default_factory=dict)
    # Each path of this machine that is mentioned, with its path in a bundle if it is among `files`.
    paths: dict[str, str | None] = field(default_factory=dict)
    # The versions of the installed packages that the sources import.
    packages: dict[str, str] = field(default_factory=dict)
    # Why a bundle may not give the same episode ids.
    caveats: list[str] = field(default_factory=list)


def origin_of(component: Settings) -> Origin:
    finder, parts = _Finder(component), [component, *component.parts()]
    classes = [type(part) for part in parts if isinstance(part, Pluggable) and not is_ours(type(part))]
    for kind in classes:
        finder.add_class(kind)
    for part in parts:
        for name in type(part).model_fields:
            for value in _leaves(getattr(part, name)):
                if isinstance(value, Path):
                    finder.add_path(value, name, is_in_id=name not in part.incidental)
                elif isinstance(value, str):
                    finder.add_text(value, name)
    return finder.origin


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


class _Finder:
    def __init__(self, component: Settings) -> None:
        self.origin = Origin()
        self._is_harness = isinstance(component, Harness)
        self._suffixes = _PROMPTS_AND_SCRIPTS | (set() if isinstance(component, Benchmark) else _TEXTS)

    def add_class(self, kind: type) -> None:
        if "<locals>" in kind.__qualname__:
            self.origin.caveats.append(
                f"{kind.__name__} is defined inside a function, so its code is not bundled."
            )
        elif kind.__module__ != "__main__":
            self._add_module(kind.__module__)
        elif text := main_module_text([kind.__qualname__.partition(".")[0]]):
            self._add_source(f"{module_for(kind.__qualname__)}.py", text.encode(), import_folder("__main__"))
        else:
            self.origin.caveats.append(f"The code of {kind.__name__} was not found. Move it into a file.")

    def add_path(self, path: Path, setting: str, is_in_id: bool) -> None:
        if is_in_id:
            self.origin.caveats.append(f"The path in '{setting}' is part of the ids, which will differ.")
        if setting == "cwd":
            self.origin.paths[str(path)] = "."
        elif self._is_harness and (files := _small_tree(path)):
            contents = {name: file.read_bytes() for name, file in files.items()}
            folder = f"files/{digest({name: digest(content) for name, content in contents.items()})[:8]}"
            self.origin.paths[str(path)] = f"{folder}/{path.name}"
            for name, content in contents.items():
                self._keep(f"{folder}/{name}", content)
        else:
            self.origin.paths.setdefault(str(path), None)

    def add_text(self, text: str, setting: str) -> None:
        """A setting such as an MCP server's command may name a script."""
        self._note_paths(text)
        if text in self.origin.paths:
            self.origin.caveats.append(f"The path in '{setting}' is part of the ids, which will differ.")
        for word in text.split() if self._is_harness else ():
            self._add_named_file(word, Path.cwd(), "")

    def _add_module(self, module: str, beside: tuple[Path, str] | None = None) -> None:
        """`beside` is the importing script's folder, searched first, and its path in a bundle."""
        package, parts = package_of(module), module.split(".")
        if package in (*OUR_PACKAGES, "__main__") or package in sys.stdlib_module_names:
            return
        roots = [beside] if beside else []
        if is_local(package):
            roots += [(root, "") for root in _roots_of(package)]
        else:
            self.origin.packages |= {
                name: metadata.version(name) for name in _distributions().get(package, ())
            }
        for root, place in roots:
            for depth in range(1, len(parts) + 1):
                for name in ("/".join(parts[:depth]) + end for end in (".py", "/__init__.py")):
                    if (root / name).is_file():
                        self._add_source(place + name, (root / name).read_bytes(), (root / name).parent)

    def _add_source(self, name: str, content: bytes, folder: Path) -> None:
        """Adds a source file, the modules that it imports and the files that it names."""
        if name in self.origin.files:
            return
        self._keep(name, content)
        place = name[: name.rfind("/") + 1]
        nodes: Iterable[ast.AST] = ()
        with suppress(SyntaxError, ValueError):  # What cannot be parsed imports nothing.
            nodes = ast.walk(ast.parse(content))
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._add_module(alias.name, (folder, place))
            elif isinstance(node, ast.ImportFrom):
                package = place.split("/")[: -node.level] if node.level else []
                for alias in node.names:
                    if parts := [*package, *filter(None, [node.module]), alias.name]:
                        self._add_module(".".join(parts), None if node.level else (folder, place))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._add_named_file(node.value, folder, place)
                self._add_named_file(node.value, Path.cwd(), "")
                # Code often builds a prompt's path from parts, as in `HERE / "prompts" / name`.
                for inner in _small_tree(folder / node.value) if _PROMPT_FOLDER.fullmatch(node.value) else ():
                    self._add_named_file(inner, folder, place)

    def _add_named_file(self, name: str, folder: Path, place: str) -> None:
        path = Path(name)
        if path.suffix not in self._suffixes or not os.path.isfile(folder / name):  # noqa: PTH113
            return
        if path.is_absolute() or any(part.startswith(".") for part in path.parts):
            return
        if (folder / name).stat().st_size > _MOST_BYTES:
            self.origin.caveats.append(f"{name} is not bundled, as it is larger than {_MOST_BYTES >> 20} MB.")
        elif path.suffix == ".py":
            self._add_source(place + path.as_posix(), (folder / name).read_bytes(), (folder / name).parent)
        else:
            self._keep(place + path.as_posix(), (folder / name).read_bytes())

    def _keep(self, name: str, content: bytes) -> None:
        text = content.decode(errors="surrogateescape")
        self._note_paths(text)
        self.origin.files[name] = without_keys(text).encode(errors="surrogateescape")

    def _note_paths(self, text: str) -> None:
        for path in ABSOLUTE_PATH.findall(text):
            is_own = path.startswith(f"{Path.home()}/") or os.path.exists(path)  # noqa: PTH110
            if is_own and not path.startswith(SYSTEM_FOLDERS):
                self.origin.paths.setdefault(path, None)


def without_keys(text: str) -> str:
    """Redacts the environment's API keys, and anything else that looks like a provider's key."""
    return _KEY.sub(REDACTED, redact(text))


def module_for(class_name: str) -> str:
    """In a bundle, each class of a script or a notebook has a module of its own."""
    return f"{MODULE}_{class_name.partition('.')[0].lower()}"


def is_our_path(path: str) -> bool:
    """Whether it names a file that comes with harnessgrid, wherever that was installed."""
    parts = Path(path).parts
    tails = (parts[place:] for place, part in enumerate(parts[:-1]) if part in OUR_PACKAGES)
    return any(_OUR_ROOT.joinpath(*tail).exists() for tail in tails)


def _roots_of(package: str) -> list[Path]:
    """The folders from which a package is imported."""
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).parent for place in places if place]


def _small_tree(path: Path) -> dict[str, Path]:
    """A file, or a folder's visible files, by path from its parent. Empty if they exceed `_MOST_BYTES`."""
    files, size = [path] * path.is_file(), 0
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        new = [file for name in sorted(names) if name[0] != "." and (file := Path(parent, name)).is_file()]
        files += new
        if (size := size + sum(file.stat().st_size for file in new)) > _MOST_BYTES:
            return {}
    if path.name.startswith(".") or (path.is_file() and path.stat().st_size > _MOST_BYTES):
        return {}
    return {file.relative_to(path.parent).as_posix(): file for file in files}


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
