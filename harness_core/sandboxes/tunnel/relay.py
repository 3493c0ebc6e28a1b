"""What relay.pl does, for an image with Python 3 and no Perl. It runs inside the sandbox."""

import itertools
import os
import queue
import socket
import struct
import sys
import threading
from contextlib import suppress

_HEADER = struct.Struct("!II")
_unsent: "dict[int, queue.Queue[bytes]]" = {}
_sending = threading.Lock()


def to_host(number: int, piece: bytes) -> None:
    with _sending:
        sys.stdout.buffer.write(_HEADER.pack(number, len(piece)) + piece)
        sys.stdout.buffer.flush()


def pass_requests(number: int, client: socket.socket) -> None:
    with suppress(OSError):
        for piece in iter(lambda: client.recv(65536), b""):
            to_host(number, piece)
    to_host(number, b"")


def pass_replies(number: int, client: socket.socket) -> None:
    with client, suppress(OSError):
        for piece in iter(_unsent[number].get, b""):
            client.sendall(piece)
        client.shutdown(socket.SHUT_RDWR)
    del _unsent[number]


def accept(listener: socket.socket) -> None:
    for number in itertools.count(1):
        client = listener.accept()[0]
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _unsent[number] = queue.Queue()
        to_host(number, b"")
        for direction in (pass_requests, pass_replies):
            threading.Thread(target=direction, args=(number, client), daemon=True).start()


if __name__ == "__main__":
    server = socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen(128)
    print(server.getsockname()[1], flush=True)
    threading.Thread(target=accept, args=(server,), daemon=True).start()
    for header in iter(lambda: sys.stdin.buffer.read(_HEADER.size), b""):
        target, size = _HEADER.unpack(header)
        content = sys.stdin.buffer.read(size)
        with suppress(KeyError):  # The client has hung up.
            _unsent[target].put(content)
    os._exit(0)
