"""Runs inside the virtual machine: stands for one of the host's Unix sockets, through a folder of files.

A file is one line of JSON: its number, a connection's number, and bytes in base64, where none means the end.
The host fetches those in `up` and puts its own in `down`. Removing the folder stops this program.
"""

import base64
import itertools
import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.01
_connections: "dict[int, socket.socket]" = {}
_sent = itertools.count()
_sending = threading.Lock()


def pass_up(folder: Path, number: int) -> None:
    while True:
        try:
            content = _connections[number].recv(2**20)
        except OSError:
            content = b""
        with _sending:
            frame = next(_sent)
            (folder / "draft").write_text(
                json.dumps([frame, number, base64.b64encode(content).decode()]) + "\n"
            )
            (folder / "draft").rename(folder / "up" / f"{frame:012}")
        if not content:
            return


def accept(listener: socket.socket, folder: Path) -> None:
    for number in itertools.count():
        _connections[number] = listener.accept()[0]
        threading.Thread(target=pass_up, args=(folder, number), daemon=True).start()


def pass_down(folder: Path) -> None:
    frame = 0
    while folder.exists():
        file = folder / "down" / str(frame)
        try:
            _, number, content = json.loads(file.read_bytes())
        except (OSError, ValueError):  # It has not arrived, or not all of it.
            time.sleep(_POLL_SECONDS)
            continue
        file.unlink()
        frame += 1
        with suppress(OSError):
            if content:
                _connections[number].sendall(base64.b64decode(content))
            else:
                _connections[number].shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    spool = Path(sys.argv[2])
    (spool / "up").mkdir(parents=True)
    (spool / "down").mkdir()
    server = socket.socket(socket.AF_UNIX)
    server.bind(sys.argv[1])
    server.listen()
    if not os.fork():
        threading.Thread(target=accept, args=(server, spool), daemon=True).start()
        pass_down(spool)
