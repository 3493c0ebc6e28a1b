"""Times a sandbox's own steps, as medians of wall time.

python -m perf.sandboxes [--docker-image IMAGE]
"""

import argparse
import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable

from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.docker.backend import Docker
from harness_core.sandboxes.sandbox import Environment, SandboxBackend

FILL = "for n in {1..100}; do mkdir $n; head -c 10000 /dev/urandom | tee $n/{1..100} >/dev/null; done"
RUNS = 7


async def report(name: str, step: Callable[[], Awaitable[object]]) -> None:
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        await step()
        seconds.append(time.perf_counter() - started)
    print(f"{name:<36}{statistics.median(seconds) * 1000:8.0f} ms")


async def measure(backend: SandboxBackend) -> None:
    async def start_and_close() -> None:
        async with backend.open(Environment()):
            pass

    await report("start and close", start_and_close)
    async with backend.open(Environment()) as sandbox:

        async def inspect() -> None:
            async with sandbox.inspection():
                pass

        await report("a command", lambda: sandbox.run("true"))
        await report("a command that prints 100 MB", lambda: sandbox.run("yes | head -c 100000000"))
        await report("a copy, empty", inspect)
        assert (await sandbox.run(FILL)).exit_code == 0
        await report("a copy of 10,000 files, 100 MB", inspect)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docker-image", help="measure Docker with this image, in place of bubblewrap")
    image = parser.parse_args().docker_image
    asyncio.run(measure(Docker(name="docker", image=image) if image else Bubblewrap(name="bubblewrap")))
