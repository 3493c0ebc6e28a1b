"""Finds the source of running code, in files and in notebook cells, as syntax trees."""

import ast
import importlib.machinery
import importlib.util
import itertools
import linecache
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from harness_core.errors import BadInput

OUR_PACKAGES = ("evaluators", "harness_core", "harnessgrid", "runner")
OUR_FOLDERS = tuple(f"{Path(__file__).parents[1] / package}/" for package in OUR_PACKAGES)
# These are the same on any machine, or are meant inside a sandbox.
SYSTEM_FOLDERS = ("/bin/", "/dev/", "/etc/", "/lib/", "/proc/", "/sbin/", "/sys/", "/usr/", "/var/log/")
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_NOT_THE_USERS = {*OUR_PACKAGES, *sys.stdlib_module_names} - {"__main__"}
# By file, a module's loader and its text when it was first seen. Each import or reload makes a new loader.
_imported: dict[str, tuple[object, str]] = {}


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_ours(kind: type) -> bool:
    return package_of(kind.__module__) in OUR_PACKAGES


def is_local(package: str) -> bool:
    """Whether it is a notebook or a file that the user works on, and not something installed."""
    if not package or package in OUR_PACKAGES or package in sys.stdlib_module_names:
        return False
    if module := sys.modules.get(package):
        place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    elif spec := importlib.util.find_spec(package):
        place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    else:
        return False
    return package == "__main__" or (bool(place) and not is_installed(place))


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split("/"))


def import_folder(module: str) -> Path:
    """The folder from which a module's package was imported. For a notebook it is the working directory."""
    if not (file := getattr(sys.modules.get(module), "__file__", None)):
        return Path.cwd()
    path = Path(os.path.normpath(Path(file).absolute()))
    return path.parents[module.count(".") + (path.stem == "__init__")]


def describe_crash(error: BaseException) -> str:
    """One line on an exception, naming the last line of the user's code in it, or else where it arose."""
    not_the_users = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", *OUR_FOLDERS)
    frames = traceback.extract_tb(error.__traceback__)
    place = ([frame for frame in frames if not frame.filename.startswith(not_the_users)] or frames)[-1]
    return f"{type(error).__name__} at {Path(place.filename).name}, line {place.lineno}: {error}"


def hidden_namesakes(names: Iterable[str]) -> list[Path]:
    """The user's files and folders that an installed module with one of these names hides."""
    found = []
    for name, folder in itertools.product(set(names), sys.path):
        loaded = getattr(sys.modules.get(name), "__file__", None)
        for path in (Path(folder, f"{name}.py"), Path(folder, name, "__init__.py")):
            if loaded and path.is_file() and not is_installed(str(path)) and not path.samefile(loaded):
                found.append(path.absolute())
    return sorted(set(found))


def definitions_of(function: FunctionType) -> list[Function]:
    """The function's syntax tree: several if lambdas share its line, and none if it has no source."""
    code, text = function.__code__, text_of(function.__code__.co_filename)
    loader = function.__globals__.get("__loader__")
    is_imported = type(loader) is importlib.machinery.SourceFileLoader
    is_users = package_of(function.__module__) not in OUR_PACKAGES
    if text and is_imported and is_users and _behaviour(code) not in _compiled(text):
        raise _stale(code.co_filename)
    if is_imported and is_users and "__file__" in function.__globals__:
        imported_text(function.__globals__)  # This notices an edit outside the functions too.
    return list(_functions_at(parsed(text), code.co_firstlineno))


@dataclass
class FlatTree:
    """A syntax tree, flattened: equal in every Python version and whatever the comments and the layout."""

    # Whether to keep functions' docstrings and annotations, from which libraries describe tools.
    with_signatures: bool
    tokens: list[str] = field(default_factory=list)
    nodes: list[ast.AST] = field(default_factory=list)
    literals: list[str] = field(default_factory=list)

    def add(self, node: object) -> None:
        if isinstance(node, ast.Constant):
            self.tokens.append(repr(node.value))
            if isinstance(node.value, str):
                self.literals.append(node.value)
        elif isinstance(node, ast.AST):
            self.nodes.append(node)
            self.tokens.append(type(node).__name__)
            for name in node._fields:
                if value := self._field(node, name):
                    self.tokens.append(name)
                    for item in value if isinstance(value, list) else [value]:
                        self.add(item)
            self.tokens.append(")")
        else:
            self.tokens.append(str(node))

    def _field(self, node: ast.AST, name: str) -> object:
        if isinstance(node, ast.JoinedStr):  # Some Python versions put empty text between its parts.
            return [part for part in node.values if getattr(part, "value", None) != ""]
        if not self.with_signatures:
            if name in ("annotation", "returns"):
                return None
            if name == "body" and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                return node.body[ast.get_docstring(node, clean=False) is not None :]
        return getattr(node, name, None)


@lru_cache(maxsize=4096)
def read(tree: ast.AST, with_signatures: bool) -> FlatTree:
    flat = FlatTree(with_signatures)
    flat.add(tree)
    return flat


def text_of(file: str) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def remember_imports() -> None:
    """Keeps the text of each of the user's modules, so that `imported_text` notices later edits."""
    for module in list(sys.modules.values()):
        # Any other kind of module may run code when it is asked for its variables.
        if type(module) is ModuleType and package_of(vars(module).get("__name__")) not in _NOT_THE_USERS:
            file = vars(module).get("__file__")
            if isinstance(file, str) and file.endswith(".py") and not is_installed(file):
                _first_seen(vars(module))


def imported_text(namespace: Mapping[str, Any]) -> str:
    """The text from which a module's values were built. Raises `BadInput` if its code was edited since.

    A running script cannot be reloaded, so its file may change.
    """
    file = namespace["__file__"]
    then, now = _first_seen(namespace), text_of(file)
    is_edited = then != now and read(parsed(then), True).tokens != read(parsed(now), True).tokens
    if is_edited and namespace.get("__name__") != "__main__":
        raise _stale(file)
    return then


def _first_seen(namespace: Mapping[str, Any]) -> str:
    file, loader = namespace["__file__"], namespace.get("__loader__")
    if type(loader) is not importlib.machinery.SourceFileLoader:
        return text_of(file)
    if file not in _imported or _imported[file][0] is not loader:
        _imported[file] = loader, text_of(file)
    return _imported[file][1]


def _stale(file: str) -> BadInput:
    return BadInput(
        f"{file} was edited after Python imported it, so the old code would run. "
        "Reload the module and import its names again, or restart the notebook's kernel."
    )


@lru_cache(maxsize=4096)  # A notebook has a text for each cell that it ever ran.
def parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:
        return ast.Module([], [])


def _functions_at(node: ast.AST, line: int) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        first = getattr(next(iter(getattr(child, "decorator_list", ())), child), "lineno", line)
        if isinstance(child, Function) and first == line:
            yield child
        elif first <= line <= getattr(child, "end_lineno", line):
            yield from _functions_at(child, line)


@lru_cache(maxsize=32)
def _compiled(text: str) -> set[tuple[object, ...]]:
    try:
        return set(map(_behaviour, _nested(compile(text, "", "exec", dont_inherit=True))))
    except SyntaxError:
        return set()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _behaviour(code: CodeType) -> tuple[object, ...]:
    constants = (_behaviour(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.co_firstlineno, code.co_code, code.co_names, *constants
