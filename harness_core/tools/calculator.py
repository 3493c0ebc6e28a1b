"""Runs a model's Python in Monty, which has no files, no network and bounded time and memory."""

import asyncio
import re
import weakref
from typing import Any

from pydantic_monty import AsyncMonty, CollectString, MontyError

_PRELUDE = """
import math, statistics
from math import ceil, exp, floor, log, log10, prod, sqrt
from statistics import StatisticsError, fmean, mean, median, median_high, median_low, mode, multimode
from statistics import pstdev, pvariance, quantiles, stdev, variance
from collections import namedtuple

LinearRegression = namedtuple("LinearRegression", ["slope", "intercept"])

def geometric_mean(data):
    return math.exp(statistics.fmean([math.log(value) for value in data]))

def harmonic_mean(data):
    return 1 / statistics.fmean([1 / value for value in data])

def _covariance(x, y):
    x_mean, y_mean = statistics.fmean(x), statistics.fmean(y)
    return math.fsum([(a - x_mean) * (b - y_mean) for a, b in zip(x, y, strict=True)]) / (len(x) - 1)

covariance = _covariance

def correlation(x, y):
    return _covariance(x, y) / math.sqrt(_covariance(x, x) * _covariance(y, y))

def linear_regression(x, y):
    slope = _covariance(x, y) / _covariance(x, x)
    return LinearRegression(slope, statistics.fmean(y) - slope * statistics.fmean(x))

_geometric_mean, _harmonic_mean = geometric_mean, harmonic_mean
_correlation, _linear_regression = correlation, linear_regression
"""
# Monty's `statistics` lacks these, so the prelude defines them and code that names them is pointed there.
_ADDED = ("geometric_mean", "harmonic_mean", "covariance", "correlation", "linear_regression")
_ADDED_ATTRIBUTE = re.compile(rf"\b(?:statistics|stats?|st)\.({'|'.join(_ADDED)})\b")
_IMPORT_FROM = re.compile(r"\bfrom (statistics|math) import ([\w*, ]+)")
_LONGEST_RESULT = 4000

_pools: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Task[AsyncMonty]] = (
    weakref.WeakKeyDictionary()
)


async def run_python(code: str, inputs: dict[str, Any] | None = None) -> tuple[str, bool]:
    """What the code printed and its last expression's value, and whether it ran without an error."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        # CPU time, so that a busy machine cannot change a result.
        _pools[loop] = loop.create_task(AsyncMonty(execution_clock="cpu", request_timeout=300).__aenter__())
    pool = await asyncio.shield(_pools[loop])
    printed = CollectString()
    try:
        async with pool.checkout(limits={"max_feed_duration_secs": 2, "max_memory": 100_000_000}) as session:
            await session.feed_run(_PRELUDE)
            value = await session.feed_run(_with_added_functions(code), inputs=inputs, print_callback=printed)
        result = (printed.output + ("" if value is None else str(value))).strip()
    except (MontyError, ValueError) as error:
        return f"Error: {error}"[:_LONGEST_RESULT], False
    if not result:
        return "The code gave no result. End it with an expression, or print what you need.", False
    return result[:_LONGEST_RESULT] + (" [cut]" if len(result) > _LONGEST_RESULT else ""), True


def _with_added_functions(code: str) -> str:
    def one_import(module: str, clause: str) -> str:
        name, _, alias = clause.strip().partition(" as ")
        if name in _ADDED:
            return f"{alias or name} = _{name}"
        return "pass" if name == "*" else f"from {module} import {clause}"

    code = _IMPORT_FROM.sub(
        lambda match: "; ".join(one_import(match[1], part) for part in match[2].split(",")), code
    )
    return _ADDED_ATTRIBUTE.sub(r"_\1", code)
