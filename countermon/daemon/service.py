"""The process: the poll schedule, signals, reloads and what systemd is told."""

import gc
import logging
import signal
import threading
from collections.abc import Callable

from countermon import __version__, logs
from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.reading import SECOND_NS
from countermon.daemon.engine import Engine
from countermon.daemon.systemd import Notifier
from countermon.errors import UserError
from countermon.web.server import WebServer

log = logging.getLogger(__name__)

SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
LONGEST_SLEEP_NS = 5 * SECOND_NS
STATUS_EVERY_NS = 10 * SECOND_NS

GC_THRESHOLD = 5000
"""New objects before a collection. At Python's 700, every poll of a large host starts several."""


def next_due_ns(due_ns: int, interval_ns: int, time_ns: int) -> int:
    """The first of `due + n * interval` after `time_ns`: no drift, and no burst to catch up."""
    return due_ns + ((time_ns - due_ns) // interval_ns + 1) * interval_ns


class Service:
    def __init__(self, load_config: Callable[[], Config]) -> None:
        # Before any thread starts, so that only `sigtimedwait` ever sees them.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        for number in SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # a shell may have left one ignored
        self._load_config = load_config
        config = load_config()
        logs.for_daemon(config.log_level)
        self._notifier = Notifier()
        self._reloading, self._reload_due = threading.Lock(), threading.Event()
        self._reloader = threading.Thread(
            target=self._reload_when_asked, name="reload", daemon=True
        )
        self._engine = Engine(config)
        self._server = WebServer(self._engine, config.listen_address, config.web_config_file)

    def run(self) -> None:
        engine = self._engine
        due_ns = now_ns()
        engine.start()
        self._server.start()
        host, port = engine.config.listen_address
        log.info("countermon %s serves on %s:%d; %s", __version__, host, port, engine.status())
        self._notifier.ready(engine.status())
        gc.collect()
        gc.set_threshold(GC_THRESHOLD)
        gc.freeze()  # what exists by now stays, so the collector need not visit it again
        try:
            self._poll_until_stopped(due_ns)
        finally:
            self._notifier.stopping()
            self._reloading.acquire()  # for good, so that no reload starts the server again
            self._server.stop()
            engine.stop()
        log.info("stopped")

    def _poll_until_stopped(self, polled_ns: int) -> None:
        engine, local, notifier = self._engine, self._engine.local, self._notifier
        longest_ns = min(LONGEST_SLEEP_NS, (notifier.watchdog_interval_ns or 1 << 62) // 2)
        fast_ns = status_ns = polled_ns
        while True:
            interval_ns = local.interval_ns
            due_ns = polled_ns + interval_ns
            with local.lock:
                wake_ns = min(due_ns, fast_ns + local.schedule.present_interval_ns)
            sleep_ns = min(max(wake_ns - now_ns(), 0), longest_ns)
            if caught := signal.sigtimedwait(SIGNALS, sleep_ns / SECOND_NS):
                if caught.si_signo == signal.SIGHUP:
                    self._ask_for_reload()
                elif caught.si_signo in SIGNALS:
                    return
            time_ns = now_ns()
            if time_ns >= due_ns:
                polled_ns = fast_ns = next_due_ns(due_ns, interval_ns, time_ns) - interval_ns
                local.poll()
            elif time_ns >= wake_ns:
                fast_ns = time_ns
                local.poll_fast()
            engine.progress_ns = time_ns
            notifier.watchdog()
            if time_ns - status_ns >= STATUS_EVERY_NS:
                status_ns = time_ns
                notifier.status(engine.status())

    def _ask_for_reload(self) -> None:
        """Files may be slow to read, so a thread does it. Requests that wait are merged."""
        self._reload_due.set()
        if not self._reloader.is_alive():
            self._reloader.start()

    def _reload_when_asked(self) -> None:
        while self._reload_due.wait():
            self._reload_due.clear()
            self._reload()

    def _reload(self) -> None:
        engine = self._engine
        with self._reloading:
            self._notifier.reloading()
            try:
                config = self._load_config()
                self._move_server(config)
                engine.reload(config)
            except Exception as error:  # systemd waits for an answer, whatever went wrong
                engine.config_error = str(error) or repr(error)
                log.error("the old config stays in force: %s", error, extra={"event": "reload"})
            else:
                engine.config_error = None
                logs.for_daemon(config.log_level)
                log.info("reloaded the config", extra={"event": "reload"})
            self._notifier.ready(engine.status())

    def _move_server(self, config: Config) -> None:
        if config.listen_address == self._engine.config.listen_address:
            self._server.reload(config.web_config_file)
            return
        # The new address may overlap the old, as `:PORT` does `127.0.0.1:PORT`.
        self._server.stop()
        try:
            self._serve(config)
        except UserError:
            self._serve(self._engine.config)
            raise

    def _serve(self, config: Config) -> None:
        self._server = WebServer(self._engine, config.listen_address, config.web_config_file)
        self._server.start()
