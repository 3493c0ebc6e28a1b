"""A check of the tunnel that every kind of sandbox must pass."""

import asyncio

from harness_core.sandboxes.tunnel.ports import tunnel_to_host

_CLIENT = """
import os, socket, sys
sent = os.urandom({size})
peer = socket.create_connection(("127.0.0.1", {port}))
peer.sendall(sent)
sys.stdout.write(str(peer.makefile("rb").read() == sent[::-1]) + "\\n")
"""


async def check_parallel_transfers(sandbox, size):
    async def reverse(reader, writer):
        writer.write((await reader.readexactly(size))[::-1])
        writer.close()

    async with (
        await asyncio.start_server(reverse, "127.0.0.1") as server,
        tunnel_to_host(sandbox, server.sockets[0].getsockname()[1]) as tunnel,
    ):
        client = _CLIENT.format(size=size, port=tunnel.port)
        done = await sandbox.run(f"for _ in 1 2 3; do python3 -c '{client}' & done; wait", seconds=300)
    assert done.output == "True\n" * 3
