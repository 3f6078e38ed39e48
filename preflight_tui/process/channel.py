"""Messages between the executor and its keeper or a reaper, over a Unix socket.

Both ends run the same interpreter, so messages are written with `marshal`, which carries bytes and loads at once.
"""

import marshal
import os
import struct
from _socket import CMSG_SPACE, SCM_RIGHTS, SOL_SOCKET, socket

TYPE_CHECKING = False  # Importing `typing` would slow the keeper's start.
if TYPE_CHECKING:
    from typing import Any

_HEADER_BYTES = 4
_DESCRIPTOR = struct.Struct("i")
_ROOM_FOR_DESCRIPTORS = CMSG_SPACE(3 * _DESCRIPTOR.size)


def send(connection: socket, message: "Any", descriptors: list[int] | None = None) -> None:
    """Send a value made of built-in types, along with copies of up to three open descriptors."""
    body = marshal.dumps(message)
    header = len(body).to_bytes(_HEADER_BYTES)
    if descriptors:
        connection.sendmsg([header], [(SOL_SOCKET, SCM_RIGHTS, b"".join(map(_DESCRIPTOR.pack, descriptors)))])
        connection.sendall(body)
    else:
        connection.sendall(header + body)


def receive(connection: socket) -> "tuple[Any, list[int]]":
    """Wait for the next message and its descriptors. Raises `ConnectionError` if the other end has closed."""
    header, attachments, _, _ = connection.recvmsg(_HEADER_BYTES, _ROOM_FOR_DESCRIPTORS)
    descriptors = [descriptor for _, _, data in attachments for (descriptor,) in _DESCRIPTOR.iter_unpack(data)]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    header += _read(connection, _HEADER_BYTES - len(header))
    return marshal.loads(_read(connection, int.from_bytes(header))), descriptors


def _read(connection: socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = connection.recv(size - len(data))
        if not chunk:
            raise ConnectionResetError
        data += chunk
    return data
