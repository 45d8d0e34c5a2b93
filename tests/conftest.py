import logging
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("soak", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    """No test may touch the user's own store."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    for name in ("STATE_DIRECTORY", "NOTIFY_SOCKET", "JOURNAL_STREAM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _loggers_left_as_found():
    """Or a later test fails, and only when it happens to share this worker."""
    yield
    changed = [
        name
        for name, logger in list(logging.root.manager.loggerDict.items())
        if name.split(".")[0] == "countermon"
        and isinstance(logger, logging.Logger)
        and (logger.level or logger.filters or logger.handlers or not logger.propagate)
    ]
    for name in changed:  # so that only the test at fault fails
        logger = logging.getLogger(name)
        logger.setLevel(logging.NOTSET)
        logger.filters, logger.handlers, logger.propagate = [], [], True
    assert not changed, f"these loggers were left changed: {changed}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a skip is a failure, unless the recorded data is what is missing."""
    report = yield
    strict = os.environ.get("COUNTERMON_NO_SKIPS")
    if strict and report.skipped and "recorded data" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI does not allow: {report.longrepr}"
    return report
