"""A worker runs many jobs as coroutines, and asks the driver before each request to a model."""

import asyncio
import itertools
import resource
import sys
from dataclasses import dataclass

from harness_core.backbones.gate import CallReport, Permit, Reserve
from harness_core.outcomes import Outcome
from harness_core.secrets import keep_environment_secret, keep_secret
from runner.execution.pool.jobs import Job
from runner.execution.pool.protocol import (
    Finished,
    News,
    Order,
    PermitRequest,
    Refusal,
    Setup,
    Stop,
    Withdraw,
)

_OPEN_FILES = 10_240


class Worker:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._jobs: dict[str, asyncio.Task[None]] = {}
        self._stop_reasons: dict[str, str] = {}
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

    async def exchange(self, orders: list[Order]) -> list[News]:
        """Carries out the orders and waits for news. If a newer exchange arrives, this one returns empty."""
        for order in orders:
            if isinstance(order, Job):
                self._jobs[order.id] = asyncio.create_task(self._perform(order))
            elif isinstance(order, Stop):
                if task := self._jobs.get(order.job_id):
                    self._stop_reasons[order.job_id] = order.reason
                    # A task that is cancelled before its first step would never report its end.
                    asyncio.get_running_loop().call_soon(task.cancel)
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
        for task in self._jobs.values():
            task.cancel()
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)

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
            try:
                end = await job.perform(self._setup.store, _JobGate(self, job.id), self._setup.connections)
            except asyncio.CancelledError:
                if job.id not in self._stop_reasons:
                    raise
                end = job.record_stop(self._setup.store, self._stop_reasons[job.id])
        except OSError as error:
            self.tell(
                Finished(job.id, Outcome.INTERRUPTED, f"the store cannot be written: {error}", is_fatal=True)
            )
        except KeyboardInterrupt:
            self.tell(Finished(job.id, Outcome.INTERRUPTED, "the run was stopped"))
        except BaseException as error:  # Even `sys.exit` in a user's harness must end only its own episode.
            self.tell(Finished(job.id, Outcome.CRASHED, repr(error)))
        else:
            finished = Finished(
                job.id,
                Outcome(end.name),
                end.data.get("reason", ""),
                was_stopped=job.id in self._stop_reasons and end.name == Outcome.INTERRUPTED,
                remedy=end.data.get("remedy"),
                parser_in_doubt=end.data.get("parser_in_doubt"),
            )
            self.tell(finished)
        finally:
            del self._jobs[job.id]
            self._stop_reasons.pop(job.id, None)


@dataclass(frozen=True)
class _JobGate:
    worker: Worker
    job_id: str

    async def admit(self, reserve: Reserve) -> Permit:
        return await self.worker.ask(self.job_id, reserve)

    def report(self, report: CallReport) -> None:
        self.worker.tell(report)
