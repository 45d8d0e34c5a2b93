"""Runs one kind of slow work off the event loop, so that no kind waits for another."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")

MAX_WAITING_QUESTIONS = 32
"""Distinct ones. Far more than a host's pollers ask at once, and seconds of work at worst."""


class Busy(Exception):
    """Too many questions are waiting."""


class CoalescingWorker(Generic[Question, Answer]):
    """Answers questions in turn. Callers that wait with the same question share one answer.

    Nobody joins work that has begun, so an answer is never older than its question.
    """

    def __init__(self, name: str, work: Callable[[Question], Answer]) -> None:
        self._name, self._work = name, work
        self._waiting: dict[Question, asyncio.Task[Answer]] = {}
        self._turn = asyncio.Lock()

    async def ask(self, question: Question) -> Answer:
        if question not in self._waiting:
            if len(self._waiting) >= MAX_WAITING_QUESTIONS:
                raise Busy
            self._waiting[question] = asyncio.create_task(self._answer(question))
        # One caller's closed connection must not cancel the answer for the others.
        return await asyncio.shield(self._waiting[question])

    async def _answer(self, question: Question) -> Answer:
        async with self._turn:
            del self._waiting[question]
            return await in_thread(self._name, lambda: self._work(question))


def in_thread(name: str, work: Callable[[], Answer]) -> "asyncio.Future[Answer]":
    """Not in an executor: the process cannot exit while one of its threads is stuck."""
    answer: Future[Answer] = Future()
    answer.set_running_or_notify_cancel()

    def run() -> None:
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return asyncio.wrap_future(answer)
