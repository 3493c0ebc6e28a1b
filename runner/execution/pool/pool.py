"""The driver's side of a pool of workers."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable

import psutil

from runner.execution.pool.protocol import News, Order, Setup
from runner.execution.pool.worker import Worker


class WorkerLost(Exception):
    pass


class Link(ABC):
    """The driver's connection to one worker. Orders are sent in batches."""

    def __init__(self) -> None:
        self._orders: list[Order] = []
        self._exchanges: deque[Awaitable[list[News]]] = deque()

    @abstractmethod
    def _exchange(self, orders: list[Order]) -> Awaitable[list[News]]:
        """Sends the orders immediately. Awaiting the result raises `WorkerLost` if the worker has died."""

    @abstractmethod
    async def stop(self) -> None: ...

    def order(self, order: Order) -> None:
        if not self._orders:
            asyncio.get_running_loop().call_soon(self._flush)
        self._orders.append(order)

    async def listen(self, hear: Callable[["Link", list[News]], None]) -> None:
        """Passes the worker's news to `hear`, in order, until the worker is lost."""
        while True:
            if not self._exchanges:
                self._send()
            if news := await self._exchanges.popleft():
                hear(self, news)

    def _flush(self) -> None:
        if self._orders:
            self._send()

    def _send(self) -> None:
        orders, self._orders = self._orders, []
        self._exchanges.append(self._exchange(orders))


class Pool(ABC):
    size: int
    cores: float
    memory_mb: float

    @abstractmethod
    async def add_worker(self) -> Link: ...


class InProcessPool(Pool):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.size = 1
        self.cores, self.memory_mb = this_machine()

    async def add_worker(self) -> Link:
        return _InProcessLink(Worker(self._setup))


class _InProcessLink(Link):
    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self._worker = worker

    def _exchange(self, orders: list[Order]) -> Awaitable[list[News]]:
        return asyncio.create_task(self._worker.exchange(orders))

    async def stop(self) -> None:
        await self._worker.stop()


def this_machine() -> tuple[int, float]:
    """The cores and the megabytes that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores, psutil.virtual_memory().total / 2**20
