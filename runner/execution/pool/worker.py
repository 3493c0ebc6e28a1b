"""A worker runs many jobs as coroutines, and asks the driver before each request to a model."""

import asyncio
import itertools
import resource
import sys
from dataclasses import dataclass

from harness_core.backbones.gate import CallReport, Permit, Reserve
from harness_core.backbones.library import load_litellm
from harness_core.outcomes import Outcome
from harness_core.secrets import keep_environment_secret, keep_secret
from runner.execution.pool.jobs import Job
from runner.execution.pool.protocol import Finished, News, Order, PermitRequest, Refusal, Setup, Withdraw

_OPEN_FILES = 10_240


class Worker:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._jobs: set[asyncio.Task[None]] = set()
        self._prepared_endpoints: set[str] = set()
        self._tickets = itertools.count()
        self._asks: dict[int, asyncio.Future[Permit]] = {}
        self._news: list[News] = []
        self._listener: asyncio.Future[None] | None = None

        sys.path.extend(path for path in setup.import_paths if path not in sys.path)
        keep_environment_secret()
        for connection in setup.connections.values():
            keep_secret(connection.get("api_key"))
        # Each episode in flight holds a journal and a socket.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        if setup.connections:
            load_litellm()

    async def exchange(self, orders: list[Order]) -> list[News]:
        """Takes orders, then waits for news. A later exchange relieves one that is still waiting."""
        for order in orders:
            if isinstance(order, Job):
                task = asyncio.create_task(self._perform(order))
                self._jobs.add(task)
                task.add_done_callback(self._jobs.discard)
            elif (ask := self._asks.get(order.ticket)) and not ask.done():
                if isinstance(order, Refusal):
                    ask.set_exception(order.ending)
                else:
                    ask.set_result(order)
        self._wake_listener()
        listener = self._listener = asyncio.get_running_loop().create_future()
        if not self._news:
            await listener
        if listener is not self._listener:
            return []
        news, self._news = self._news, []
        return news

    async def stop(self) -> None:
        """Cancels all jobs, and waits for them to close their sandboxes and journals."""
        for task in self._jobs:
            task.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    async def ask(self, job_id: str, reserve: Reserve) -> Permit:
        ticket = next(self._tickets)
        self._asks[ticket] = asyncio.get_running_loop().create_future()
        self.tell(PermitRequest(job_id, ticket, reserve))
        try:
            return await self._asks[ticket]
        except asyncio.CancelledError:
            self.tell(Withdraw(ticket))
            raise
        finally:
            del self._asks[ticket]

    def tell(self, news: News) -> None:
        self._news.append(news)
        self._wake_listener()

    def _wake_listener(self) -> None:
        if self._listener and not self._listener.done():
            self._listener.set_result(None)

    async def _perform(self, job: Job) -> None:
        try:
            for backbone in job.backbones:
                if backbone.endpoint not in self._prepared_endpoints:
                    backbone.prepare_worker()
                    self._prepared_endpoints.add(backbone.endpoint)
            end = await job.perform(self._setup.store, _JobGate(self, job.id), self._setup.connections)
        except OSError as error:
            self.tell(
                Finished(job.id, Outcome.INTERRUPTED, f"the store cannot be written: {error}", is_fatal=True)
            )
        except KeyboardInterrupt:
            self.tell(Finished(job.id, Outcome.INTERRUPTED, "the run was stopped"))
        except BaseException as error:  # Even `sys.exit` in a user's harness ends its own episode alone.
            self.tell(Finished(job.id, Outcome.CRASHED, repr(error)))
        else:
            self.tell(Finished(job.id, Outcome(end.name), end.data.get("reason", "")))


@dataclass(frozen=True)
class _JobGate:
    worker: Worker
    job_id: str

    async def admit(self, reserve: Reserve) -> Permit:
        return await self.worker.ask(self.job_id, reserve)

    def report(self, report: CallReport) -> None:
        self.worker.tell(report)
