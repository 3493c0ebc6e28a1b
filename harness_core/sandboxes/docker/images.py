"""Pulls or builds the images that containers need, each only once however many episodes ask for it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock

from harness_core.cache import cache_folder
from harness_core.digests import digest
from harness_core.outcomes import Ended
from harness_core.sandboxes.docker.engine import Engine
from harness_core.sandboxes.folders import folder_digest
from harness_core.sandboxes.sandbox import architecture_name


@dataclass(frozen=True)
class ContainerImage:
    name: str
    # The hash of its content, which the name does not fix.
    id: str
    architecture: str
    # Its variables, working directory, health check and the like, as `docker inspect` gives them.
    config: dict[str, Any]


@dataclass(frozen=True)
class Builder:
    """The options and the client's variables that choose how a build runs. They are no part of its tag."""

    options: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


async def pulled(engine: Engine, name: str, seconds: float, options: Sequence[str] = ()) -> ContainerImage:
    return await obtained(
        engine, name, lambda: engine.call(["pull", "--quiet", *options, "--", name], seconds)
    )


async def built(
    engine: Engine,
    context: Path,
    seconds: float,
    options: Sequence[str] = (),
    builder: AbstractAsyncContextManager[Builder] | None = None,
) -> ContainerImage:
    """The tag is a hash of the folder's content and the options, so a changed task is built anew."""
    tag = await asyncio.to_thread(folder_digest, context)
    if options:
        tag = digest([tag, [option.replace(str(context), "") for option in options]])
    name = f"localhost/harnessgrid:{tag}"

    async def build() -> None:
        async with builder or nullcontext(Builder()) as how:
            arguments = ["build", "--force-rm", "--tag", name, *how.options, *options, str(context)]
            await engine.call(arguments, seconds, how.variables)

    return await obtained(engine, name, build)


async def obtained(engine: Engine, name: str, obtain: Callable[[], Awaitable[object]]) -> ContainerImage:
    with suppress(Ended):
        return await _described(engine, name)
    cache_folder().mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(cache_folder() / f"image-{digest(name)}.lock"):
        with suppress(Ended):  # Another episode may have held the lock for the same image.
            return await _described(engine, name)
        await obtain()
    return await _described(engine, name)


async def _described(engine: Engine, name: str) -> ContainerImage:
    found = await engine.inspect("image", name)
    # podman's own client has the health check beside the configuration.
    config = {"Healthcheck": found.get("Healthcheck")} | (found.get("Config") or {})
    content = found.get("Id", "").removeprefix("sha256:")
    return ContainerImage(name, content, architecture_name(found.get("Architecture") or ""), config)
