"""Polls every target on its own schedule, in one thread beside the local poll."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.core.reading import SECOND_NS
from countermon.sources.poll import Poll
from countermon.sources.snmp.agent import Agent

MAX_BUSY_POLLS = 32
"""More at once would only queue for the one thread."""

BUSY_SECONDS = 0.1
"""A poll that takes longer is waiting for its agent, and makes way for the next."""

MAX_OPEN_POLLS = 400
"""Each holds one socket or two, and a process usually has 1024 descriptors."""

MAX_OPEN_FAILING_POLLS = 300
"""The rest are kept for targets that answer."""

FIRST_POLLS_SECONDS = 2.0
"""The first polls are spread over this, or over their interval if it is shorter."""

BACK_OFF_SHARE = 0.25
MAX_BACK_OFF_SECONDS = 60.0
"""A silent target waits this share of its silence so far, so a short outage stays short."""

STOP_SECONDS = 5.0

_log = logging.getLogger(__name__)


def next_poll_at(now: float, due: float, interval: float, silent_seconds: float) -> float:
    """The next moment of the series `due + n * interval`. Missed ones are not made up for."""
    back_off = min(silent_seconds * BACK_OFF_SHARE, MAX_BACK_OFF_SECONDS)
    earliest = now + max(0.0, back_off - interval)
    return due + ((earliest - due) // interval + 1) * interval


class SnmpPoller:
    def __init__(self, deliver: Callable[[Poll], int | None]) -> None:
        """`deliver` is called in the poller's thread, after every attempt.

        It may give a shorter interval, in nanoseconds, for the wait that follows.
        """
        self._deliver = deliver
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[SnmpTarget, asyncio.Task[None]] = {}
        self._busy = asyncio.Semaphore(MAX_BUSY_POLLS)
        self._open = asyncio.Semaphore(MAX_OPEN_POLLS)
        self._open_failing = asyncio.Semaphore(MAX_OPEN_FAILING_POLLS)
        self._thread = threading.Thread(target=self._run, name="snmp", daemon=True)
        self._thread.start()

    def configure(self, config: SnmpConfig) -> None:
        """Targets that are unchanged carry on undisturbed."""
        self._loop.call_soon_threadsafe(self._apply, config.targets)

    def stop(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        self._loop.run_forever()
        self._tasks.clear()
        tasks = asyncio.all_tasks(self._loop)
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.close()

    def _apply(self, targets: tuple[SnmpTarget, ...]) -> None:
        for target in self._tasks.keys() - set(targets):
            self._tasks.pop(target).cancel()
        new = [target for target in targets if target not in self._tasks]
        for place, target in enumerate(new):
            self._tasks[target] = self._loop.create_task(self._follow(target, place / len(new)))

    async def _follow(self, target: SnmpTarget, phase: float) -> None:
        agent, now = Agent(target), self._loop.time
        interval = target.interval_ns / SECOND_NS
        due = now() + phase * interval
        await asyncio.sleep(phase * min(interval, FIRST_POLLS_SECONDS))
        silent_since = None
        while self._is_wanted(target):
            started = now()
            async with self._turn(failing=silent_since is not None):
                poll = await agent.poll()
            if not self._is_wanted(target):
                return
            wait = interval
            try:
                wait = min(wait, (self._deliver(poll) or target.interval_ns) / SECOND_NS)
            except Exception:
                _log.exception("%s: a poll could not be handed on", target.name)
            silent_since = (silent_since or started) if poll.error and not poll.samples else None
            if wait < interval and silent_since is None:
                due = max(started + wait, now())
            else:
                due = next_poll_at(now(), due, interval, now() - (silent_since or now()))
            await asyncio.sleep(due - now())

    def _is_wanted(self, target: SnmpTarget) -> bool:
        """Before Python 3.12, `wait_for` can swallow a cancellation."""
        return self._tasks.get(target) is asyncio.current_task()

    @asynccontextmanager
    async def _turn(self, failing: bool) -> AsyncIterator[None]:
        async with self._open_failing if failing else nullcontext(), self._open:
            await self._busy.acquire()
            released = False

            def release() -> None:
                nonlocal released
                if not released:
                    released = True
                    self._busy.release()

            timer = self._loop.call_later(BUSY_SECONDS, release)
            try:
                yield
            finally:
                timer.cancel()
                release()
