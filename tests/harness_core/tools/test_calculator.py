import statistics

import pytest

from harness_core.tools.calculator import run_python

X, Y = [4100, 4400, 5210.5, 3999], [1, 2.5, 7, 2]


@pytest.mark.parametrize(
    "expression",
    [
        "statistics.geometric_mean(X)",
        "statistics.harmonic_mean(X)",
        "statistics.covariance(X, Y)",
        "statistics.correlation(X, Y)",
        "statistics.linear_regression(X, Y).slope",
        "statistics.linear_regression(X, Y)[1]",
        "statistics.stdev(X)",
    ],
)
async def test_statistics_agree_with_cpython(expression):
    text, succeeded = await run_python(f"import statistics\n{expression}", {"X": X, "Y": Y})
    assert succeeded, text
    assert float(text) == pytest.approx(
        eval(expression, {"statistics": statistics, "X": X, "Y": Y}), rel=1e-12
    )


@pytest.mark.parametrize(
    "code",
    [
        "round(geometric_mean([2, 8]), 6)",
        "from statistics import mean, geometric_mean as gm\nround(gm([2, 8]) * mean([1]), 6)",
        "from math import *\nprint(sqrt(16))",
    ],
)
async def test_the_usual_ways_to_name_a_function(code):
    assert await run_python(code) == ("4.0", True)


@pytest.mark.parametrize("code", ["open('/etc/hostname').read()", "9**9**9", "[0] * 10**10", "1 +", "x = 1"])
async def test_code_that_cannot_give_a_result_says_so(code):
    text, succeeded = await run_python(code)
    assert not succeeded
    assert text.startswith(("Error: ", "The code gave no result"))
