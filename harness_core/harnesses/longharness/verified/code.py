"""Reads a calculation's code for the ids that it names and the numbers that were typed into it."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass

from harness_core.harnesses.longharness.verified.numbers import figures_in
from harness_core.tools import Refused

ID = re.compile(r"\b[EC]\d+\b")
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}
# Arithmetic on literals is rounded to this many digits, so that 4.1 * 1000 is 4100.
_FLOAT_DIGITS = 15


@dataclass(frozen=True)
class Code:
    text: str
    # The evidence and calculation ids that it uses as variables.
    names: tuple[str, ...]
    # The absolute values of the numbers typed into it, including those in strings.
    typed: frozenset[float]
    # The absolute values of its expressions that hold only literals.
    folded: frozenset[float]

    @property
    def runnable(self) -> str:
        return f"constant = lambda number: number\n{self.text}" if "constant(" in self.text else self.text


def read_code(text: str, known_ids: Container[str]) -> Code:
    nodes = list(ast.walk(parse(text, "exec")))
    variables = [node for node in nodes if isinstance(node, ast.Name) and ID.fullmatch(node.id)]
    own = {node.id for node in variables if isinstance(node.ctx, ast.Store) and node.id not in known_ids}
    names = [node.id for node in variables if isinstance(node.ctx, ast.Load) and node.id not in own]
    return Code(text.strip(), tuple(dict.fromkeys(names)), *_literals(nodes))


def parse(text: str, mode: str) -> ast.AST:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode=mode)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Refused(f"The code is not valid Python: {error}. Mend it and call calculate again.") from None


def _literals(nodes: list[ast.AST]) -> tuple[frozenset[float], frozenset[float]]:
    skipped = {inner for node in nodes for part in _not_figures(node) for inner in ast.walk(part)}
    typed: set[float] = set()
    # The values of the largest expressions that hold only literals. Intermediate results are dropped.
    folded: dict[ast.AST, float] = {}
    for node in reversed([node for node in nodes if node not in skipped]):
        with suppress(ArithmeticError, ValueError):
            match node:
                case ast.Constant(value=str(text)):
                    typed.update(figures_in(text))
                case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
                    folded[node] = float(number)
                    typed.add(number)
                case ast.UnaryOp(ast.USub(), operand) if operand in folded:
                    folded[node] = -folded.pop(operand)
                case ast.BinOp(left, how, right) if (
                    left in folded and right in folded and type(how) in _OPERATORS
                ):
                    folded[node] = _OPERATORS[type(how)](folded.pop(left), folded.pop(right))
    return _sizes(typed), _sizes(float(f"{number:.{_FLOAT_DIGITS}g}") for number in folded.values())


def _sizes(numbers: Iterable[float]) -> frozenset[float]:
    return frozenset(abs(number) for number in numbers if math.isfinite(number))


def _not_figures(node: ast.AST) -> list[ast.expr]:
    """Indexes, formats, the digits of `round`, and what the model declares to be a constant."""
    match node:
        case ast.Subscript(slice=part) | ast.FormattedValue(format_spec=ast.expr() as part):
            return [part]
        case ast.Call(ast.Name("round" | "format"), arguments):
            return arguments[1:]
        case ast.Call(ast.Name("constant"), arguments):
            return arguments
    return []
