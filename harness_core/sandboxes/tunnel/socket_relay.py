"""Runs inside a sandbox, and passes each connection to one Unix socket on to another.

Its first line of input is a JSON list of [listen, connect, mode]. It answers with a list of the modes of the
sockets that it connects to, with null for each that it cannot serve, and ends when its input does.
"""

# The image's Python may be old, and pathlib takes no abstract address.
# ruff: noqa: PTH101, PTH116

import json
import os
import socket
import sys
import threading
from contextlib import suppress


def carry(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        for piece in iter(lambda: source.recv(65536), b""):
            target.sendall(piece)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def serve(client: socket.socket, address: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
        server.connect(address)
        requests = threading.Thread(target=carry, args=(client, server))
        requests.start()
        carry(server, client)
        requests.join()


def accept(listener: socket.socket, address: str) -> None:
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0], address)).start()


def start(listen: str, connect: str, mode: "int | None") -> "int | None":
    with suppress(OSError):
        found = os.stat(connect).st_mode & 0o777 if mode is None else mode
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(listen)
        if mode is not None:
            os.chmod(listen, mode)
        listener.listen(128)
        threading.Thread(target=accept, args=(listener, connect)).start()
        return found
    return None


if __name__ == "__main__":
    print(json.dumps([start(*route) for route in json.loads(sys.stdin.readline())]), flush=True)
    sys.stdin.read()
    os._exit(0)
