"""How a client's socket becomes a tornado stream, plain or TLS, and how it is hung up."""

import asyncio
import socket
import ssl

from tornado.iostream import IOStream, SSLIOStream

READ_BYTES = 16 * 1024

_TLS_FIRST_BYTE = b"\x16"


class Stream(IOStream):
    sending = False  # a response is under way

    def read_from_fd(self, buf: bytearray | memoryview) -> int | None:
        """A client such as `nc -N` closes its side after the request, and still reads."""
        count = super().read_from_fd(buf)
        return None if count == 0 and self.sending else count

    def close_fd(self) -> None:
        """Leaves the socket open for `hang_up`."""


class _TlsStream(Stream, SSLIOStream):
    pass


def open_stream(client: socket.socket, context: ssl.SSLContext | None) -> Stream:
    if not context:
        return Stream(client, read_chunk_size=READ_BYTES)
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
