"""Spreads an index build over threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Given = TypeVar("Given")
Made = TypeVar("Made")

# Arrow, NumPy and SciPy release the GIL. What is left in Python would not keep more threads busy.
_THREADS = 2


def in_threads(work: Callable[[Given], Made], inputs: Iterable[Given]) -> Iterator[tuple[Given, Made]]:
    """Yields each input with its result, in order. Unlike `Executor.map`, it reads only a little ahead."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[tuple[Given, Future[Made]]] = deque()
        for given in inputs:
            running.append((given, pool.submit(work, given)))
            if len(running) > 2 * _THREADS:
                oldest, future = running.popleft()
                yield oldest, future.result()
        yield from ((given, future.result()) for given, future in running)
