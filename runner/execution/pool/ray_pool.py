"""Workers as Ray actors: on this machine, kept to loopback, or on the user's cluster."""

import asyncio
import logging
import os
import pickle
import secrets
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cloudpickle
import psutil

from harness_core.errors import BadInput
from harness_core.garbage import collect_seldom
from runner.config.settings import Executor
from runner.execution.pool.pool import Link, Pool, WorkerLost, this_machine
from runner.execution.pool.protocol import News, Order, Setup
from runner.execution.pool.same_code import other_code
from runner.execution.pool.worker import Worker

_MOST_WORKERS_PER_MACHINE = 8
_STOP_SECONDS = 30
_SMALLEST_OBJECT_STORE = 80 * 2**20
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would pack up the working directory.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
# The first setting keeps Ray off the machine's external address. The token stops other users of the machine
# from submitting work, and passing our own stops Ray from writing one into the home folder.
_ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
# Ray adds about 75 characters to this path for its sockets, and macOS allows 103 in a socket's path.
_LONGEST_TEMPORARY_PATH = 24


def can_start_ray() -> bool:
    """Whether Ray can still be kept on loopback. It reads its settings once, when it is first imported."""
    if "ray" not in sys.modules:
        return True
    return _ON_LOOPBACK.items() <= os.environ.items() and not sys.modules["ray"].is_initialized()


def _refuse_breakpoint(*arguments: Any, **options: Any) -> None:
    """Ray's own hook would pause all of the worker's episodes to wait for a debugger."""
    raise RuntimeError(
        "breakpoint() cannot stop in a Ray worker. Use 'harnessgrid replay STORE EPISODE', which stops there "
        "and calls no model, or run with executor=local"
    )


class _Actor:
    """A worker in a Ray actor.

    Batches are sent as bytes, since Ray's serialiser is slow on many small objects. Orders use cloudpickle,
    which can send a class that was defined in a notebook.
    """

    async def start(self, setup: Setup) -> str | None:
        """Returns the reason why this worker cannot take part, if there is one."""
        sys.breakpointhook = _refuse_breakpoint
        self._worker = Worker(setup)
        collect_seldom()
        if unseen := [path for path in setup.shared_files if not path.exists()]:
            return (
                f"A node of the cluster cannot see {unseen[0]}. Put output_dir and HARNESSGRID_CACHE on a "
                "file system that all nodes share."
            )
        return other_code(setup.code_digests)

    async def exchange(self, orders: bytes) -> bytes:
        return pickle.dumps(await self._worker.exchange(pickle.loads(orders)))

    async def stop(self) -> None:
        await self._worker.stop()


class _RayLink(Link):
    def __init__(self, ray: Any, actor: Any) -> None:
        super().__init__()
        self._ray = ray
        self._actor = actor

    def _exchange(self, orders: list[Order]) -> Awaitable[list[News]]:
        return _Answer(self._ray, self._actor.exchange.remote(cloudpickle.dumps(orders)))

    async def stop(self) -> None:
        with suppress(self._ray.exceptions.RayError, TimeoutError):
            await asyncio.wait_for(self._actor.stop.remote(), _STOP_SECONDS)
        self._ray.kill(self._actor)


class _Answer:
    def __init__(self, ray: Any, reference: Any) -> None:
        self._ray = ray
        self._reference = reference

    def __await__(self) -> Any:
        try:
            return pickle.loads((yield from self._reference.__await__()))
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(str(error).splitlines()[-1]) from None


class RayPool(Pool):
    def __init__(self, ray: Any, setup: Setup, executor: Executor) -> None:
        self._ray = ray
        self._setup = setup
        if executor.address:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            machines = [(node.get("CPU", 0), node.get("memory", 0) / 2**20) for node in nodes]
        else:
            machines = [this_machine()]
        self.cores, self.memory_mb = (sum(amounts) for amounts in zip(*machines, strict=True))
        self.size = executor.workers or max(
            sum(min(int(cores), _MOST_WORKERS_PER_MACHINE) for cores, _ in machines), 1
        )
        # Asking for a little CPU keeps actors off a head node that offers none. Asking for so little lets the
        # other nodes take over the actors of a node that dies.
        self._actor_class = ray.remote(num_cpus=0.01, scheduling_strategy="SPREAD")(_Actor)

    async def add_worker(self) -> Link:
        actor = self._actor_class.remote()
        try:
            problem = await actor.start.remote(self._setup)
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(str(error).splitlines()[-1]) from None
        if problem:
            raise BadInput(problem)
        return _RayLink(self._ray, actor)


@contextmanager
def ray_pool(setup: Setup, executor: Executor) -> Iterator[RayPool]:
    os.environ.update(_QUIET)
    with ExitStack() as stack:
        ray = stack.enter_context(_join(executor.address) if executor.address else _start_on_loopback())
        yield RayPool(ray, setup, executor)


def _driver_options(ray: Any) -> dict[str, Any]:
    # For other kinds of job, Ray puts the working directory first on the workers' import path, where a user's
    # own runner.py or evaluators/ would shadow ours.
    job = ray.job_config.JobConfig(_client_job=True)
    return {"job_config": job, "log_to_driver": False, "logging_level": logging.ERROR}


@contextmanager
def _join(address: str) -> Iterator[Any]:
    import ray

    if ray.is_initialized():  # The user's program has connected to Ray itself, so it stays connected.
        yield ray
        return
    try:
        ray.init(address=address, **_driver_options(ray))
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise BadInput(f"The Ray cluster at {address} cannot be joined: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


@contextmanager
def _start_on_loopback() -> Iterator[Any]:
    if not can_start_ray():
        raise BadInput(
            "Ray was imported before this run, too early for the settings that keep it on loopback. "
            "Use executor=local, or executor.address to join a cluster of your own."
        )
    os.environ.update(_ON_LOOPBACK)
    from unittest import mock

    import ray
    from ray._private.node import Node

    # Ray's API server probes cloud metadata addresses, and no setting stops that, so it is not started.
    unneeded = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), mock.DEFAULT)
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_PATH
    session_folder = tempfile.mkdtemp(prefix="ray", dir=None if is_short else "/tmp")
    others = set(psutil.Process().children(recursive=True))
    try:
        with mock.patch.multiple(Node, **unneeded):
            ray.init(
                address="local",
                num_cpus=1,
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=_SMALLEST_OBJECT_STORE,
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=session_folder,
                **_driver_options(ray),
            )
        yield ray
    finally:
        ray.shutdown()
        for process in set(psutil.Process().children(recursive=True)) - others:
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(session_folder, ignore_errors=True)
