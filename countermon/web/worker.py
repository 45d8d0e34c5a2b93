"""One thread for one kind of slow work, so that no kind waits for another."""

import logging
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")

MAX_WAITING_QUESTIONS = 32
"""Distinct ones. Far more than a host's pollers ask at once, and seconds of work at worst."""

MAX_WAITING_CALLERS = 2048
"""Above the limit on connections, so reached only by callers that ask and hang up."""


class CoalescingWorker(Generic[Question, Answer]):
    """Answers questions in turn. Callers that wait with the same question share one answer.

    Nobody joins work that has begun, so an answer is never older than its question.
    """

    def __init__(self, name: str, work: Callable[[Question], Answer], on_error: Answer) -> None:
        self._name, self._work, self._on_error = name, work, on_error
        self._waiting: dict[Question, list[Callable[[Answer], None]]] = {}
        self._changed = threading.Condition()
        self._started = self._stopped = False

    def ask(self, question: Question, caller: Callable[[Answer], None]) -> bool:
        """False if the lane is full; `caller` is then never called."""
        with self._changed:
            if question not in self._waiting and len(self._waiting) >= MAX_WAITING_QUESTIONS:
                return False
            if sum(map(len, self._waiting.values())) >= MAX_WAITING_CALLERS:
                return False
            if not self._started:
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
                self._started = True
            self._waiting.setdefault(question, []).append(caller)
            self._changed.notify()
        return True

    def stop(self) -> None:
        """The thread ends once those who wait have their answers."""
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopped)
                if not self._waiting:
                    self._started = False
                    return
                question = next(iter(self._waiting))
                callers = self._waiting.pop(question)
            self._answer(question, callers)

    def _answer(self, question: Question, callers: list[Callable[[Answer], None]]) -> None:
        try:
            answer = self._work(question)
        except Exception:
            log.exception("%s failed", self._name)
            answer = self._on_error
        for caller in callers:
            try:
                caller(answer)
            except Exception:
                log.exception("%s could not pass on its answer", self._name)
