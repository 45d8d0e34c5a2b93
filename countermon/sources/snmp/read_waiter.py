"""Waits for an agent's reply, as cheaply as asyncio allows."""

import asyncio


class ReadWaiter:
    """Waits for a socket to become readable.

    The socket stays registered between requests: with asyncio's `wait_for` and a registration
    for each, waiting costs more than gufo-snmp's whole decoding.
    """

    def __init__(self, descriptor: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._descriptor = descriptor
        self._registered = False
        self._waiter: asyncio.Future[bool] | None = None
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def wait(self, deadline: float) -> "asyncio.Future[bool]":
        """False once `deadline` has passed. It is on the loop's clock, and never moves back."""
        self._waiter = waiter = self._loop.create_future()
        self._deadline = deadline
        if not self._registered:
            self._loop.add_reader(self._descriptor, self._on_readable)
            self._registered = True
        if self._timer is None:
            self._timer = self._loop.call_at(deadline, self._expire, deadline)
        return waiter

    def close(self) -> None:
        self._unregister()
        if self._timer:
            self._timer.cancel()

    def _on_readable(self) -> None:
        if self._waiter is None or self._waiter.done():
            self._unregister()  # nobody is about to read, so the loop would spin
        else:
            self._waiter.set_result(True)

    def _expire(self, deadline: float) -> None:
        self._timer = None
        if self._waiter is None or self._waiter.done():
            return
        if self._deadline > deadline:
            self._timer = self._loop.call_at(self._deadline, self._expire, self._deadline)
        else:
            self._waiter.set_result(False)

    def _unregister(self) -> None:
        if self._registered:
            self._loop.remove_reader(self._descriptor)
            self._registered = False
