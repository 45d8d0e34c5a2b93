"""Headless Chromium, driven through chromedriver's WebDriver API."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager

from tests.rigs import needs
from tests.rigs.processes import DIRECT, eventually, free_port, running

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server --window-size=1440,900"
)


class Browser:
    def __init__(self, url):
        self.url = url

    def call(self, path, method="POST", **body):
        data = json.dumps(body).encode() if method == "POST" else None
        request = urllib.request.Request(self.url + path, data, method=method)
        with DIRECT.open(request, timeout=120) as response:
            return json.load(response)["value"]

    def run(self, script, *args):
        return self.call("/execute/sync", script=script, args=args)

    def open(self, url):
        self.call("/url", url="about:blank")
        self.call("/url", url=url)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def element(self, selector):
        (found,) = self.call("/element", using="css selector", value=selector).values()
        return f"/element/{found}"


@contextmanager
def chromium(profile, kind=Browser):
    flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    wanted = {
        "goog:chromeOptions": {"binary": needs.program("chromium"), "args": flags},
        "goog:loggingPrefs": {"browser": "WARNING"},
    }
    port = free_port()
    with running([needs.program("chromedriver"), f"--port={port}"], stdout=subprocess.DEVNULL):
        driver = Browser(f"http://127.0.0.1:{port}")
        eventually(lambda: driver.call("/status", "GET")["ready"])
        session = driver.call("/session", capabilities={"alwaysMatch": wanted})["sessionId"]
        started = kind(f"{driver.url}/session/{session}")
        try:
            yield started
        finally:
            started.call("", "DELETE")
