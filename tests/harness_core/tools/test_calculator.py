import asyncio
import decimal
import fractions
import inspect
import math
import socket
import statistics
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.harnesses.corpus_tools import Calculate
from harness_core.outcomes import Ended, Outcome
from harness_core.tools.calculator import client
from harness_core.tools.calculator.client import MODULES, run_python

INTEGERS = st.integers(-30, 300).map(repr)
FLOATS = st.floats(-1e9, 1e9).map(repr) | st.floats(0.001, 1).map(repr)
FRACTIONS = st.fractions(max_denominator=999).map(lambda number: f"fractions.Fraction('{number}')")
DECIMALS = st.decimals(-(10**6), 10**6, places=4).map(lambda number: f"decimal.Decimal('{number}')")
NUMBERS = INTEGERS | FLOATS | FRACTIONS | DECIMALS


def series(size):
    kinds = st.sampled_from([INTEGERS, FLOATS, FRACTIONS, DECIMALS, st.integers(1, 9999).map(repr)])
    return kinds.flatmap(lambda kind: st.lists(kind, min_size=size, max_size=size)).map(
        lambda numbers: f"[{', '.join(numbers)}]"
    )


def public(holder):
    return [name for name, value in inspect.getmembers(holder, callable) if not name.startswith("_")]


@st.composite
def programs(draw):
    """Lines that import in one of the usual ways, and an expression over any function of the four modules."""
    module = draw(st.sampled_from(["math", "statistics", "fractions", "decimal", "NormalDist"]))
    arguments = ", ".join(draw(st.lists(NUMBERS.filter(lambda text: len(text) < 40), max_size=2)))
    if module in ("fractions", "decimal"):
        kind, own = (fractions.Fraction, FRACTIONS) if module == "fractions" else (decimal.Decimal, DECIMALS)
        method = f"{draw(own)}.{draw(st.sampled_from(public(kind)))}({draw(own | st.just(''))})"
        operation = f"{draw(own)} {draw(st.sampled_from(['+', '-', '*', '/', '//', '%']))} {draw(NUMBERS)}"
        return f"decimal.getcontext().prec = {draw(st.integers(3, 60))}", draw(
            st.sampled_from([method, operation])
        )
    if module == "NormalDist":
        method = draw(st.sampled_from(["cdf", "pdf", "inv_cdf", "zscore"]))
        return "from statistics import NormalDist", f"NormalDist({arguments}).{method}({draw(FLOATS)})"
    name = draw(st.sampled_from(public(math) if module == "math" else statistics.__all__))
    if module == "statistics":
        arguments = ", ".join(draw(st.lists(series(draw(st.integers(1, 6))), min_size=1, max_size=2)))
    imports = [
        (f"import {module} as s", f"s.{name}"),
        (f"from {module} import *", name),
        (f"from {module} import (\n    {name} as f,\n)", "f"),
    ]
    line, function = draw(st.sampled_from(imports))
    return line, f"{function}({arguments})"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(programs())
def test_results_and_errors_are_those_of_cpython(program):
    lines, expression = f"import decimal, fractions\n{program[0]}", f"repr({program[1]})"
    text, succeeded = asyncio.run(run_python(f"{lines}\n{expression}"))
    with decimal.localcontext():
        exec(lines, names := {})
        try:
            expected = eval(expression, names)
        except Exception as error:
            assert not succeeded and text.startswith(f"Error: {type(error).__name__}: {error}"[:300])
        else:
            assert succeeded and (text == expected or " at 0x" in expected)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        (
            "round(geometric_mean([2, 8]), 6), sqrt(16), pow(2, 3), Fraction(2, 4)",
            "(4.0, 4.0, 8, Fraction(1, 2))",
        ),
        (
            "print('from math import *; statistics.geometric_mean')",
            "from math import *; statistics.geometric_mean",
        ),
        ("print(E1)\nsum(E2)", "1.5\n3"),
        ("datetime.datetime.strptime('May 1980', '%B %Y').date()", "1980-05-01"),
        ("collections.Counter('aab').most_common(1)", "[('a', 2)]"),
        (
            "@dataclasses.dataclass\nclass P:\n    x: int\nif __name__ == '__main__':\n    print(P(1))",
            "P(x=1)",
        ),
        ("σ = 2\nf'{Decimal(1234.5) * σ:n}'", "2469.0"),  # noqa: RUF001
        ("len(NormalDist().samples(3)), 7**40000 // 7**39999", "(3, 7)"),
        ("'x' * 5000", "x" * 4000 + " [cut]"),
        ("'\\ud800\\0.'", "?\0."),
    ],
)
async def test_ordinary_code_runs(code, result):
    assert await run_python(code, {"E1": 1.5, "E2": [1, 2]}) == (result, True)


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("9**9**9**9", "Error: "),
        ("[0] * 10**10", "Error: MemoryError (line 1)"),
        ("1 +", "Error: SyntaxError"),
        ("x = 1", "The code gave no result"),
        ("print(7)\n1 / 0", "Error: ZeroDivisionError: division by zero (line 2)\nPrinted before that:\n7"),
        ("import numpy as np", "Error: ModuleNotFoundError: there is no module 'numpy'. There are: math, "),
        ("def f(): f()\nf()", "Error: RecursionError"),
        ("input()", "Error: EOFError"),
    ],
)
async def test_code_that_cannot_give_a_result_says_why(code, start):
    text, succeeded = await run_python(code)
    assert not succeeded and text.startswith(start)


async def test_nothing_is_kept_between_calls():
    await run_python("x = 1\nmath.pi = 3\ndecimal.getcontext().prec = 2")
    assert await run_python("'x' in dir(), math.pi > 3, decimal.getcontext().prec") == (
        "(False, True, 28)",
        True,
    )


async def test_the_description_names_every_module():
    assert ", ".join(MODULES) in Calculate.__doc__
    assert (await run_python(f"import {', '.join(MODULES)}\n1"))[1]


async def test_code_has_no_files_processes_or_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SETTING", "private")
    monkeypatch.setattr(client, "_own", threading.local())
    (kept := tmp_path / "kept.txt").write_text("private")
    attempts = [
        "open(kept).read()",
        "open(kept + '2', 'w')",
        "os.remove(kept)",
        "os.listdir(folder)",
        "os.fork()",
    ]
    for attempt in attempts:
        inputs = {"kept": str(kept), "folder": str(tmp_path)}
        text, _ = await run_python(f"os = __import__('os')\n{attempt}", inputs)
        assert text.startswith("Error: PermissionError"), attempt
    assert list(tmp_path.iterdir()) == [kept]
    assert "private" not in (await run_python("dict(__import__('os').environ)"))[0]


async def test_code_has_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = bytes(2) + server.getsockname()[1].to_bytes(2) + socket.inet_aton("127.0.0.1") + bytes(8)
        code = (
            f"c = __import__('ctypes').CDLL(None)\nc.connect(c.socket(2, 1, 0), b'\\2' + {address[1:]}, 16)"
        )
        assert await run_python(code) == ("-1", True)


async def test_memory_is_also_watched_from_outside(monkeypatch):
    assert await run_python("1") == ("1", True)
    monkeypatch.setattr(client, "_memory_of_children", lambda _: 10**12)
    assert await run_python("while True: pass") == ("Error: MemoryError", False)
    monkeypatch.undo()
    assert await asyncio.gather(*(run_python(f"{n}") for n in range(9))) == [(f"{n}", True) for n in range(9)]


async def test_no_code_runs_where_a_process_cannot_be_confined(tmp_path, monkeypatch):
    (script := tmp_path / "unconfined.py").write_text(
        client._SCRIPT.read_text().replace("self._confine()", "pass")
    )
    monkeypatch.setattr(client, "_SCRIPT", script)
    monkeypatch.setattr(client, "_own", threading.local())
    with pytest.raises(Ended, match="cannot confine") as ended:
        await run_python("1")
    assert ended.value.outcome == Outcome.SANDBOX_ERROR


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("print(1)\nexit()\nprint(2)", ("1", True)),
        ("raise SystemExit('no data')", ("Error: SystemExit: no data (line 1)", False)),
        ("print(f'{5:3}')\nprint(f'{123:3}')", ("  5\n123", True)),
        ("\n\nunknown", ("Error: NameError: name 'unknown' is not defined (line 3)", False)),
    ],
)
async def test_exits_alignment_and_line_numbers_are_as_in_a_script(code, result):
    assert await run_python(code) == result
