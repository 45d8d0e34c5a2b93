"""How a client's socket becomes a tornado stream, plain or TLS, and how it is hung up."""

import asyncio
import socket
import ssl

from tornado.iostream import IOStream, SSLIOStream

READ_BYTES = 16 * 1024

_TLS_FIRST_BYTE = b"\x16"


class _Stream(IOStream):
    def close_fd(self) -> None:
        """Leaves the socket open for `hang_up`."""


class _TlsStream(_Stream, SSLIOStream):
    pass


def open_stream(client: socket.socket, context: ssl.SSLContext | None) -> IOStream:
    if not context:
        return _Stream(client, read_chunk_size=READ_BYTES)
    secured = context.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
    return _TlsStream(secured, ssl_options=context, read_chunk_size=READ_BYTES)


async def speaks_tls(client: socket.socket) -> bool:
    """Waits for the client's first byte, and leaves it unread."""
    await readable(client)
    return client.recv(1, socket.MSG_PEEK) == _TLS_FIRST_BYTE


async def hang_up(client: socket.socket) -> None:
    """Waits for the client to close too.

    Closing on unread input resets the connection, and the client may never see why it was refused.
    """
    client.shutdown(socket.SHUT_WR)
    await readable(client)
    while client.recv(READ_BYTES):
        await readable(client)


async def readable(channel: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel)
