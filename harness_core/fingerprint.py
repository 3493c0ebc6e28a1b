"""A hash of all the code and text that a class reaches, so that results follow the code that gave them.

It starts from the live class, and follows each name that a method uses to its function, class or value. So it
works for a class in a notebook, and a change elsewhere in the same file does not count. Nor do comments.
A value that cannot be read, such as a library's object, counts by the statements that build it.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import itertools
import logging
import re
import string
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.prompts import Prompt
from harness_core.secrets import redact
from harness_core.source_code import OUR_PACKAGES, definitions_of, is_local, is_ours, package_of, read
from harness_core.statements import building, class_body, functions_that_build, imports_of, module_body

_PLAIN = str | bytes | int | float | range | date | timedelta | Decimal | None
_CODE = (type, FunctionType, property, cached_property, classmethod, staticmethod)
_CHANGING_METHODS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "setdefault", "update"}
# The objects of these packages, such as locks and the constraints of fields, hold no prompt.
_PLUMBING = {*sys.stdlib_module_names, *OUR_PACKAGES, "annotated_types", "pydantic", "pydantic_core"}
_BOOKKEEPING = re.compile(r"_\w+_|_abc_impl|_is_\w*protocol|model_config|model_post_init")


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    # The user's own files that it reaches.
    files: tuple[Path, ...]
    # The attributes that this code names, such as `for_role`.
    attributes: frozenset[str]
    # The variables and attributes that the user's own code names, and the strings that it holds.
    own_names: frozenset[str]
    literals: frozenset[str]
    # The settings, such as backbones, that the user's own code keeps in variables.
    settings: tuple[BaseModel, ...]
    # The types of the libraries' objects that it uses and cannot cover, since a function or a loop made them.
    uncovered: tuple[str, ...]

    def require_whole(self, kind: type) -> None:
        if self.uncovered:
            raise BadInput(
                f"{kind.__name__} uses a library's object ({', '.join(self.uncovered)}) that comes from a "
                "function or a loop outside the class. Ids cannot tell when it changes, so old results would "
                "be reused. Build it in a method, from the class's fields, or at the top level of the module."
            )


def fingerprint(kind: type, our_modules: tuple[str, ...] = (), skipped: Collection[str] = ()) -> Fingerprint:
    """Hashes what the class reaches of the user's code and of `our_modules`, but not `skipped` methods."""
    packages = {package_of(base.__module__) for base in kind.__mro__ if _extends_ours(base)}
    walk = _Walk(packages, our_modules, skipped, state=set())
    walk.visit(kind)
    # The first walk found variables that change at run time, so a second walk leaves their values out.
    if walk.state:
        walk = _Walk(packages, our_modules, skipped, walk.state)
        walk.visit(kind)
    return Fingerprint(
        digest(walk.parts),
        tuple(sorted(walk.files)),
        frozenset(walk.attributes),
        frozenset(walk.own_names),
        frozenset(walk.literals),
        tuple(walk.settings.values()),
        walk.uncovered(),
    )


def _extends_ours(kind: type) -> bool:
    return not is_ours(kind) and any(map(is_ours, kind.__mro__))


class _Walk:
    def __init__(
        self, packages: set[str], our_modules: tuple[str, ...], skipped: Collection[str], state: set[object]
    ) -> None:
        self.parts: list[object] = []
        self.files: set[Path] = set()
        self.attributes: set[str] = set()
        self.own_names: set[str] = set()
        self.literals: set[str] = set()
        self.settings: dict[int, BaseModel] = {}
        # Variables that the code changes as it runs, such as counters and caches: see `_variable_key`.
        # An attribute is its name after a dot.
        self.state = state
        self._is_users = dict.fromkeys(packages, True)
        self._our_modules = our_modules
        self._skipped = skipped
        # For each object's `id`, its place in `parts` and the object, which is held so that its `id` is not
        # reused.
        self._seen: dict[int, tuple[int, object]] = {}
        # Counts the values that cannot be hashed, such as a library's objects. When it rises during a
        # variable's visit, the statements that build the variable are hashed instead.
        self._unread = 0
        self._unreadable_ids: set[int] = set()
        self._statements_read: set[tuple[str, ...]] = set()
        # The types of the libraries' objects for which no variable's statements have been found yet.
        self._unexplained: list[str] = []
        # Such types, each with a function that builds the object. The name is empty if nothing visible does.
        self._built_in: list[tuple[str, str]] = []

    def uncovered(self) -> tuple[str, ...]:
        visited = {each.__name__ for _, each in self._seen.values() if isinstance(each, FunctionType)}
        out_of_reach = (kind for kind, function in self._built_in if function not in visited)
        return tuple(dict.fromkeys([*self._unexplained, *out_of_reach]))

    def visit(self, value: Any) -> None:
        if isinstance(value, Enum):
            self.visit(value.value)
        elif isinstance(value, Prompt):
            self.visit(value.source)
        elif isinstance(value, string.Template):
            self.visit(value.template)
        elif isinstance(value, re.Pattern):
            self._visit_all([value.pattern, value.flags])
        elif isinstance(value, _PLAIN):
            self.parts.append(redact(repr(value)))
        elif id(value) in self.state:
            self._unread += 1
        elif isinstance(value, set | frozenset):
            # Other items may have a memory address in their `repr`, and so cannot be sorted the same way in
            # each run.
            plain = [item for item in value if isinstance(item, _PLAIN | Enum)]
            self._visit_all(sorted(plain, key=repr))
            self._unread += len(value) - len(plain)
        elif isinstance(value, tuple):
            self._visit_all(value)
        elif get_origin(value):
            self._visit_all([get_origin(value) in (list, tuple, set), *get_args(value)])
        elif isinstance(value, type) and not self._follows(value.__module__):
            # Which of typing's names are classes differs between Python versions.
            self.parts += [value.__name__] * (value.__module__ != "typing")
        elif self._is_new(value):
            unread = self._unread
            self._visit_object(value)
            if self._unread > unread:
                self._unreadable_ids.add(id(value))
        else:
            self._unread += id(value) in self._unreadable_ids

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, list):
            self._visit_all(value)
        elif isinstance(value, dict):
            self._visit_all(value.items())
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, partial):
            self._visit_all([value.func, value.args, value.keywords])
        elif isinstance(value, property | cached_property):
            self.visit(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, MethodType):
            self._visit_all([value.__func__, value.__self__])
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif wrapped := inspect.getattr_static(value, "__wrapped__", None):
            self.visit(value.__func__ if isinstance(value, classmethod | staticmethod) else wrapped)
        elif isinstance(value, BaseModel) and hasattr(value, "incidental"):
            names = [name for name in type(value).model_fields if name not in value.incidental]
            self._visit_all([type(value), *((name, getattr(value, name)) for name in names)])
        elif dataclasses.is_dataclass(value):
            self.visit(type(value))
            self._visit_members(
                {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
            )
        elif isinstance(value, SimpleNamespace) or self._follows(type(value).__module__):
            self.visit(type(value))
            self._visit_members(getattr(value, "__dict__", {}))
            self._unread += not hasattr(value, "__dict__")
        elif not isinstance(value, logging.Logger):
            self._unread += 1
            if package_of(type(value).__module__) not in _PLUMBING:
                self._unexplained.append(type(value).__name__)

    def _visit_class(self, kind: type) -> None:
        self._visit_all(base for base in kind.__bases__ if self._follows(base.__module__))
        if issubclass(kind, BaseModel) and not hasattr(kind, "incidental"):
            # These are the arguments of a tool, whose docstring the model reads.
            self.visit([" ".join((kind.__doc__ or "").split()), kind.model_config.get("json_schema_extra")])
        namespace = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        for name, member in _members_of(kind):
            if name not in self._skipped:
                unread, unexplained = self._unread, len(self._unexplained)
                self._visit_members({name: member})
                has_objects = len(self._unexplained) > unexplained
                is_data = not isinstance(member, _CODE)
                if (has_objects or (is_data and self._unread > unread)) and self._is_users_own(namespace):
                    statements = building(class_body(namespace, kind.__name__), name)
                    # The statements of a class in a function may use that function's variables.
                    if statements and "<locals>" not in kind.__qualname__:
                        del self._unexplained[unexplained:]
                    if has_objects:  # The module may have set it later, as in `Mine.agent = Agent()`.
                        statements += building(module_body(namespace), kind.__name__)
                    self._read_statements(statements, namespace)
                    self._unread = unread

    def _visit_members(self, members: Mapping[str, Any]) -> None:
        for name, member in sorted(members.items()):
            if f".{name}" in self.state and not isinstance(member, _CODE):
                self._unread += 1
            else:
                self._visit_all([name, member])

    def _visit_function(self, function: FunctionType) -> None:
        module = function.__globals__.get("__name__")
        if hasattr(function, "__wrapped__"):
            self.visit(function.__wrapped__)
        if not self._follows(module):
            self.parts.append(function.__name__)
            # A library's function may close over values that we cannot see.
            self._unread += not hasattr(function, "__wrapped__")
            return
        namespace = function.__globals__ | {"__closure__": function.__code__.co_freevars}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                namespace[name] = cell.cell_contents
        names = _names_used(function.__code__)
        if definitions := definitions_of(function):
            is_method = function.__code__.co_varnames[:1] == ("self",)
            for definition in definitions:
                self._read(definition, namespace, names, with_signatures=not is_method)
        else:
            self.visit(_bytecode(function.__code__))
            self._visit_all(namespace[name] for name in sorted(names & namespace.keys()) if name[:2] != "__")
        self._visit_all([function.__defaults__, function.__kwdefaults__])

    def _read(
        self, tree: ast.AST, namespace: dict[str, Any], names: Collection[str], *, with_signatures: bool
    ) -> None:
        """Hashes a piece of source, and goes on to those of `names` that it uses."""
        is_users = package_of(namespace.get("__name__")) not in OUR_PACKAGES
        flat = read(tree, with_signatures and is_users)
        self.parts.append(flat.tokens)
        nodes = flat.nodes
        attributes = sorted({node.attr for node in nodes if isinstance(node, ast.Attribute)})
        if isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef) and not tree.name.endswith("init__"):
            for name in _changed(nodes):
                if is_users and "." in name:
                    self.state.add(name)
                elif name in names and name in namespace and not isinstance(namespace[name], _CODE):
                    self.state.add(_variable_key(namespace, name))
        for name in dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)):
            if name in names:
                self._visit_variable(namespace, name, attributes)
        self.attributes.update(attributes)
        if is_users:
            self.own_names.update(attributes, (node.id for node in nodes if isinstance(node, ast.Name)))
            self.literals.update(flat.literals)
            if file := namespace.get("__file__"):
                self.files.add(Path(file))
            self._visit_imports(nodes, namespace.get("__package__"), attributes)

    def _visit_variable(self, namespace: dict[str, Any], name: str, attributes: list[str]) -> None:
        if name not in namespace or name.startswith("__"):
            return
        value = namespace[name]
        if isinstance(value, ModuleType):
            if self._follows(value.__name__) or package_of(value.__name__) in OUR_PACKAGES:
                for attribute in attributes:
                    getattr(value, attribute, None)  # `harnessgrid` imports a name when it is asked for.
                    others = [each for each in attributes if each != attribute]
                    self._visit_variable(vars(value), attribute, others)
            return
        if isinstance(value, BaseModel) and hasattr(value, "incidental"):
            self.settings[id(value)] = value
        if isinstance(value, argparse.Namespace):
            # Only the options that the code names count, since a script's others cannot change its result.
            value = {key: each for key, each in vars(value).items() if key in attributes} or vars(value)
        if isinstance(value, str | Path) and self._is_users_own(namespace):
            self.literals.add(str(value))
        if isinstance(value, str) and (file := namespace.get("__file__")):
            value = value.removeprefix(str(Path(file).parent))  # A project may move to another folder.
        unread, unexplained = self._unread, len(self._unexplained)
        if _variable_key(namespace, name) in self.state:
            self._unread += 1
        else:
            self.visit(value)
        if self._unread > unread and name not in namespace.get("__closure__", ()):
            kinds, self._unexplained = self._unexplained[unexplained:], self._unexplained[:unexplained]
            if self._is_users_own(namespace):
                self._visit_origin(namespace, name, attributes, kinds)
            self._unread = unread

    def _visit_origin(
        self, namespace: dict[str, Any], name: str, attributes: list[str], kinds: list[str]
    ) -> None:
        """Visits the statements that build a module's variable, there or in the module that it came from.

        `kinds` are the types of the libraries' objects in the variable.
        """
        body = module_body(namespace)
        statements, imports = building(body, name), imports_of(body, name)
        if kinds:
            builders = functions_that_build(body, name) if statements or imports else [""]
            self._built_in += itertools.product(kinds, builders)
        self._read_statements(statements, namespace)
        self._visit_imports(imports, namespace.get("__package__"), attributes)

    def _read_statements(self, statements: Iterable[ast.stmt], namespace: dict[str, Any]) -> None:
        for statement in statements:
            # Statements are compared by text, since a notebook repeats one each time that its cell is run.
            text = (namespace["__name__"], *read(statement, True).tokens)
            if text not in self._statements_read:
                self._statements_read.add(text)
                self._read(statement, namespace | {"__closure__": ()}, namespace, with_signatures=True)

    def _visit_imports(self, nodes: Iterable[ast.AST], package: str | None, attributes: list[str]) -> None:
        """Visits what these nodes import from the user's own modules."""
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and (node.level or self._follows(node.module)):
                wanted = [("." * node.level + (node.module or ""), [alias.name for alias in node.names])]
            elif isinstance(node, ast.Import):
                wanted = [(alias.name, attributes) for alias in node.names if self._follows(alias.name)]
            else:
                continue
            for module, names in wanted:
                with suppress(Exception):  # The episode will meet the same error, and report it.
                    namespace = vars(importlib.import_module(module, package))
                    for name in names:
                        self._visit_variable(namespace, name, attributes)

    def _visit_all(self, values: Iterable[Any]) -> None:
        for value in values:
            self.visit(value)
        self.parts.append("end")

    def _is_new(self, value: object) -> bool:
        if seen := self._seen.get(id(value)):
            if isinstance(value, type | FunctionType | list | dict):
                self.parts.append(seen[0])
            return False
        self._seen[id(value)] = len(self.parts), value
        return True

    def _is_users_own(self, namespace: dict[str, Any]) -> bool:
        module = namespace.get("__name__")
        return package_of(module) not in OUR_PACKAGES and self._follows(module)

    def _follows(self, module: str | None) -> bool:
        package = package_of(module)
        if package in OUR_PACKAGES:
            return bool(module) and str(module).startswith(self._our_modules)
        if package not in self._is_users:
            self._is_users[package] = is_local(package)
        return self._is_users[package]


def _members_of(kind: type) -> Iterator[tuple[str, Any]]:
    """The members that a class defines, including those that pydantic and dataclasses move elsewhere."""
    if issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            if name not in getattr(kind, "incidental", ()):
                default = None if field.is_required() else field.default_factory or field.default
                schema = field.description, field.alias, field.examples, field.json_schema_extra
                yield name, (field.annotation, default, *schema, *field.metadata)
        for name, private in kind.__private_attributes__.items():
            yield name, (private.default_factory or private.default,)
    elif dataclasses.is_dataclass(kind):
        made = (each for each in dataclasses.fields(kind) if each.default_factory is not dataclasses.MISSING)
        yield from ((each.name, each.default_factory) for each in made)
    yield from sorted(item for item in vars(kind).items() if _is_written(kind, *item))


def _variable_key(namespace: dict[str, Any], name: str) -> object:
    """Identifies a mutable object by its `id`, whatever it is imported as, and other values by name."""
    value = namespace[name]
    return (namespace.get("__name__"), name) if isinstance(value, _PLAIN | tuple) else id(value)


def _is_written(kind: type, name: str, member: object) -> bool:
    """Whether a class's member comes from its source, and not from Python's or pydantic's machinery."""
    if not _BOOKKEEPING.fullmatch(name):
        return True
    member = inspect.unwrap(member) if isinstance(member, FunctionType) else member
    return (
        isinstance(member, FunctionType)
        and member.__globals__.get("__name__") == kind.__module__
        and member.__code__.co_filename != "<string>"
        and not name.startswith("__annotate")
    )


def _names_used(code: CodeType) -> set[str]:
    inner = (name for each in code.co_consts if inspect.iscode(each) for name in _names_used(each))
    return {*code.co_names, *code.co_freevars, *inner}


def _bytecode(code: CodeType) -> list[object]:
    constants = [_bytecode(each) if inspect.iscode(each) else each for each in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def _changed(nodes: list[ast.AST]) -> Iterable[str]:
    for node in nodes:
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from names
            case ast.Attribute(attr=name, ctx=ast.Store()):
                yield f".{name}"
            case ast.Subscript(value=target, ctx=ast.Store()):
                yield _name_of(target)
            case ast.Attribute(value=target, attr=method) if method in _CHANGING_METHODS:
                yield _name_of(target)


def _name_of(target: ast.expr) -> str:
    if isinstance(target, ast.Subscript):
        return _name_of(target.value)
    return f".{target.attr}" if isinstance(target, ast.Attribute) else getattr(target, "id", "")
