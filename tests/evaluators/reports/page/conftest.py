import argparse
import threading
from contextlib import asynccontextmanager
from functools import partial

import pytest

from evaluators.store import Store
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.harnesses.longhorizon.harness import LongHorizon
from runner.cli.commands.selection import add_page_arguments, read_content
from runner.cli.viewer import Viewer
from tests.support import longhorizon
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.endpoint import call, say
from tests.support.episodes import journal_events
from tests.support.longharness import REVISED_FIGURE, play


@pytest.fixture(scope="session")
def markup():
    return "</script><img src=x onerror=document.title=1><!-- $x^$"


@pytest.fixture(scope="session")
async def journals(tmp_path_factory, markup):
    """The events of a LongHarness episode, and of a LongHorizon one."""
    first, second = (tmp_path_factory.mktemp(name) for name in ("longharness", "longhorizon"))
    await play(LongHarness(name="longharness"), first, [say(markup), *REVISED_FIGURE])
    rounds = [longhorizon.execute(requirements=["Find it."]), call("submit", answer="4100")]
    rounds += [longhorizon.failed("April revises it."), longhorizon.execute(), call("submit", answer="4400")]
    await play(
        LongHorizon(name="longhorizon"), second, [*rounds, longhorizon.passed("4400"), longhorizon.done(2)]
    )
    return journal_events(first), journal_events(second)


@pytest.fixture(scope="session")
def viewing():
    """Serves a store as `harnessgrid view` does, and gives the address."""

    @asynccontextmanager
    async def serve(store, *arguments):
        parser = argparse.ArgumentParser()
        add_page_arguments(parser)
        read = partial(read_content, parser.parse_args([str(store), *arguments]), with_gated=True)
        with Viewer([Store(store)], read) as viewer:
            threading.Thread(target=viewer.serve_forever, args=[0.02]).start()
            try:
                yield viewer.address
            finally:
                viewer.shutdown()

    return serve
