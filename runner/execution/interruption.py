"""Delivers Ctrl-C and stop signals to a run, even one that runs in a thread, as it does in a notebook."""

import asyncio
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

ResultT = TypeVar("ResultT")


@dataclass
class _Relay:
    """Passes signals from the main thread, which alone receives them, to a run in another thread."""

    handler: Callable[[], None] | None = None
    is_pending: bool = False

    def interrupt(self) -> None:
        if self.handler:
            self.handler()
        elif self.is_pending:
            raise KeyboardInterrupt
        else:
            self.is_pending = True


_relay: ContextVar[_Relay | None] = ContextVar("relay", default=None)


@contextmanager
def on_interruption(handler: Callable[[], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if relay := _relay.get():
            if relay.is_pending:
                raise KeyboardInterrupt
            relay.handler = handler
            stack.callback(setattr, relay, "handler", None)
        elif threading.current_thread() is threading.main_thread():
            reactions = {signal.SIGINT: handler, signal.SIGTERM: handler}
            # Under nohup SIGHUP is ignored, and the run must outlive its terminal.
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                reactions[signal.SIGHUP] = partial(_hang_up, handler)
            for number in reactions:
                before = signal.signal(number, lambda number, _: reactions[signal.Signals(number)]())
                stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        yield


def _hang_up(handler: Callable[[], None]) -> None:
    """Redirects output away from a closed terminal, where a write would abort the run before it is stored."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Both the shell and the kernel send it.
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLHUP | select.POLLERR)
    for descriptor, _ in outputs.poll(0):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    handler()


def outside_any_event_loop(work: Callable[[], ResultT]) -> ResultT:
    """Calls `work`, which may start event loops. If a loop is running here already, it uses a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        is_in_a_loop = False
    else:
        is_in_a_loop = True
    return _in_a_thread(work) if is_in_a_loop else work()


def _in_a_thread(work: Callable[[], ResultT]) -> ResultT:
    relay = _Relay()
    outcome: Future[ResultT] = Future()

    def perform() -> None:
        _relay.set(relay)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor's thread would hold up the program's exit if the user gave up on the run.
    thread = threading.Thread(target=copy_context().run, args=[perform], daemon=True)
    with on_interruption(relay.interrupt):
        thread.start()
        while thread.is_alive():
            thread.join(0.1)  # A signal that another thread received is handled only between waits.
    if relay.is_pending:
        raise KeyboardInterrupt
    return outcome.result()
