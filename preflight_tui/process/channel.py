"""Messages between the executor and its keeper or a reaper, over a Unix socket.

Both ends run the same interpreter, so messages are written with `marshal`, which carries bytes and loads at once.
"""

import marshal
import os
import socket
from collections.abc import Sequence

TYPE_CHECKING = False  # Importing `typing` would slow the keeper's start.
if TYPE_CHECKING:
    from typing import Any

_HEADER_BYTES = 4
_MOST_DESCRIPTORS = 2


def send(connection: socket.socket, message: "Any", descriptors: Sequence[int] = ()) -> None:
    """Send a value made of built-in types, along with copies of some open descriptors."""
    body = marshal.dumps(message)
    header = len(body).to_bytes(_HEADER_BYTES)
    if descriptors:
        socket.send_fds(connection, [header], descriptors)
        connection.sendall(body)
    else:
        connection.sendall(header + body)


def receive(connection: socket.socket) -> "tuple[Any, list[int]]":
    """Wait for the next message and its descriptors. Raises `ConnectionError` if the other end has closed."""
    header, descriptors, _, _ = socket.recv_fds(connection, _HEADER_BYTES, _MOST_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    header += _read(connection, _HEADER_BYTES - len(header))
    return marshal.loads(_read(connection, int.from_bytes(header))), descriptors


def _read(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = connection.recv(size - len(data))
        if not chunk:
            raise ConnectionResetError
        data += chunk
    return data
