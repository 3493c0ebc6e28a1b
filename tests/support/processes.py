"""Looks at processes, any of which may end while it is being looked at."""

from contextlib import suppress

import psutil

from tests.support.sweeps import wait_until


def is_running(process):
    """A process that has ended stays listed as a zombie until its parent collects it."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_ended(processes):
    wait_until(lambda: not any(map(is_running, processes)), seconds=60)


def started_with(argument, below=None):
    """The descendants of the process `below`, or of this one, that have this argument."""
    descendants = {child.pid for child in psutil.Process(below).children(recursive=True)}
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if each.pid in descendants and argument in (each.info["cmdline"] or ())
    ]
