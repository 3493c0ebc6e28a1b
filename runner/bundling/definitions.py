"""Makes a module of the classes that a script or a notebook defines.

The script itself cannot be imported, since that would start its sweep.
"""

import ast
import symtable
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from harness_core.statements import Definition, sources_of

MODULE = "own_definitions"


@dataclass(frozen=True)
class _Statement:
    text: str
    binds: set[str]
    # The names whose earlier value it modifies, as `TOOLS.append(...)`, `x += 1` and `import a.b` do.
    changes: set[str]
    uses: set[str]


def main_module_text(class_names: Iterable[str]) -> str:
    """The statements of `__main__` that these classes need."""
    return needed_statements(sources_of(vars(sys.modules["__main__"])), class_names)


def needed_statements(cells: Iterable[str], names: Iterable[str]) -> str:
    """Source text with each name's last definition, later changes to it, and all that those depend on."""
    statements = [statement for cell in cells for statement in _statements(cell)]
    kept: set[int] = set()
    waiting, seen = ["*", *names], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        for place, statement in reversed(list(enumerate(statements))):
            if name in statement.binds | statement.changes:
                kept.add(place)
                waiting += statement.uses
                if name != "*" and name in statement.binds and name not in statement.changes:
                    break
    texts = dict.fromkeys(statements[place].text for place in sorted(kept))
    ordered = sorted(texts, key=lambda text: not text.startswith("from __future__"))
    return "\n".join(f"{text}\n" for text in ordered)


def _statements(cell: str) -> Iterator[_Statement]:
    with suppress(SyntaxError):  # Such a cell never ran.
        for node in ast.parse(cell).body:
            if isinstance(node, Definition):
                first = min(each.lineno for each in (node, *node.decorator_list))
                text = "\n".join(cell.split("\n")[first - 1 : node.end_lineno])
                yield _described(node, text)
            elif _can_stand_in_a_module(node):
                yield _described(node, ast.unparse(node))


def _can_stand_in_a_module(node: ast.stmt) -> bool:
    is_main_block = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
    return not is_main_block and not any(isinstance(each, ast.Await) for each in ast.walk(node))


def _described(node: ast.stmt, text: str) -> _Statement:
    table = symtable.symtable(text, "", "exec")
    binds = {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}
    uses, changes = set(_globals_used(table)), set()
    match node:
        case ast.ImportFrom(module="__future__") | ast.ImportFrom(names=[ast.alias(name="*")]):
            binds = {"*"}
        case ast.Import() | ast.AugAssign():
            changes = binds
        case ast.Assign(
            targets=[ast.Subscript(value=ast.Name(id=name)) | ast.Attribute(value=ast.Name(id=name))]
        ):
            changes = {name}
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            # Calling a module's function, such as `harnessgrid.run`, does not modify the module.
            changes = set() if _is_module(name) else {name}
        case ast.Assign():
            changes = binds & uses
    # Postponed annotations count as uses, because pydantic evaluates them.
    annotations = (getattr(each, "annotation", None) for each in ast.walk(node))
    uses |= {name.id for each in annotations if each for name in ast.walk(each) if isinstance(name, ast.Name)}
    return _Statement(text, binds, changes, uses)


def _is_module(name: str) -> bool:
    return isinstance(getattr(sys.modules["__main__"], name, None), type(sys))


def _globals_used(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_referenced() and each.is_global())
    for child in table.get_children():
        yield from _globals_used(child)
