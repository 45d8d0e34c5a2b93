"""The status page in headless Chromium."""

import base64
import math

import pytest

from tests.rigs.browser import Browser, chromium
from tests.rigs.processes import daemon, eventually
from tests.system.narrow_vif import DAEMON_CONFIG, NarrowVif
from tests.web.rig import FakeBackend, serving, users

HOSTILE = "<img src=x onerror=alert(1)>"


class StatusPage(Browser):
    def open(self, url):
        super().open(url)
        eventually(lambda: self.texts("#updated") != [""])

    def devices(self):
        return self.texts("#rows td:nth-child(2)")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium"), StatusPage) as started:
        yield started


def entry(device, guest, bytes_per_second=0, status="ok", finding=None, bits=None, **more):
    counter = {
        "width_bits": bits,
        "queues": 2,
        "bytes_per_second": bytes_per_second,
        "risk_ratio": bytes_per_second / 2**32,
        "safe_interval_seconds": 2**32 / bytes_per_second if bytes_per_second else None,
    }
    return {
        "device": device,
        "target": "local",
        "guest": guest,
        "guest_name": guest,
        "alias": "",
        "status": status,
        "findings": [{"code": "a_code", "status": status, "message": finding}] if finding else [],
        "history": [bytes_per_second * (1.2 + math.sin(n / 4 + len(guest))) for n in range(60)],
        "history_step_seconds": 5,
        "rx_bytes": counter,
        "tx_bytes": counter | {"bytes_per_second": bytes_per_second / 50},
    } | more


@pytest.fixture
def backend():
    made = FakeBackend()
    source = {"source": "snmp", "interval_seconds": 10, "poll_duration_seconds": 0.004}
    made.document = {
        "schema": 1,
        "version": "1.2.3",
        "store": {"ok": False, "error": f"disk full {HOSTILE}"},
        "config": {"ok": True, "error": None},
        "sources": [
            source | {"target": "xen2", "up": True, "error": None},
            source | {"target": "xen3", "up": False, "error": f"no reply {HOSTILE}"},
        ],
        "interfaces": [
            entry("vif10.0", "idle"),
            entry("vif9.0", "", tx_bytes=None, history=[]),
            entry("vif3.0", HOSTILE, 1000),
            entry("vif2.0", "db", 10**7, "warning", f"Near the limit {HOSTILE}", bits=32),
            entry("vif1.0", "<script>", 75_000_000, "critical", "Wraps are lost.", bits=32),
        ],
    }
    return made


def url(server, login=""):
    return f"http://{login}127.0.0.1:{server.address[1]}/"


def contrast(first, second):
    """WCAG's ratio for two `rgb(r, g, b)` colours."""

    def luminance(colour):
        parts = [int(part) / 255 for part in colour[4:-1].split(",")]
        r, g, b = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05

    darker, lighter = sorted(map(luminance, (first, second)))
    return lighter / darker


def test_the_worst_come_first_and_names_stay_text(browser, backend):
    with serving(backend) as server:
        browser.call("/se/log", type="browser")
        browser.open(url(server))
        assert browser.devices() == ["vif1.0", "vif2.0", "vif3.0", "vif9.0", "vif10.0"]
        worst = browser.texts("#rows tr:first-child td")
        assert worst[:5] == ["critical", "vif1.0", "<script>", "600 Mbit/s", "12 Mbit/s"]
        assert worst[6:] == ["32 bits2 queues", "57.3 s", "Wraps are lost."]
        assert len(browser.texts("#rows polyline")) == 4
        assert browser.texts("#sources strong") == ["xen3", "xen2"]
        assert browser.texts("main")[0].count(HOSTILE) == 4
        assert browser.texts("body img, body script") == []
        assert browser.call("/se/log", type="browser") == []  # no error, and nothing blocked
        loaded = browser.run("return performance.getEntriesByType('resource').map(r => r.name)")
        assert loaded
        assert all(name.startswith(url(server)) for name in loaded)
        markup = "try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"
        assert browser.run(markup) == "TypeError"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(browser, backend, scheme, tmp_path):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.call(
        "/goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params={"features": features}
    )
    with serving(backend) as server:
        browser.open(url(server))
        pairs = browser.run(
            """const ground = (e) => {
                 const own = getComputedStyle(e).backgroundColor;
                 return own.startsWith('rgba') ? ground(e.parentElement) : own;
               };
               return [document.body, ...document.querySelectorAll('body *')]
                 .map(e => [getComputedStyle(e).color, ground(e)]);"""
        )
        (tmp_path / "page.png").write_bytes(base64.b64decode(browser.call("/screenshot", "GET")))
    assert min(contrast(*pair) for pair in pairs) >= 4.5
    assert (contrast(pairs[0][1], "rgb(0, 0, 0)") < 2) == (scheme == "dark")


def test_a_thousand_rows_show_and_the_filter_searches_beyond_them(browser, backend):
    backend.document["interfaces"] = [entry(f"vif{n}.0", f"web{n}", 2000 - n) for n in range(1100)]
    with serving(backend) as server:
        browser.open(url(server))
        assert len(browser.devices()) == 1000
        assert browser.texts("#more") == ["Show more (100 not shown)"]
        browser.call(browser.element("#filter") + "/value", text="WEB1099")
        assert browser.devices() == ["vif1099.0"]
        assert browser.texts("#summary") == ["1 ok · 1099 filtered out"]


def test_another_poller_can_be_judged_and_a_dead_daemon_shows(browser, backend, tmp_path):
    (tmp_path / "web.yml").write_text(users(alice="pw"))
    with serving(backend, tmp_path / "web.yml") as server:
        browser.open(url(server, "alice:pw@") + "#filter=critical")
        assert browser.devices() == ["vif1.0"]
        browser.call(browser.element("option[value='300']") + "/click")
        eventually(lambda: ([], 300_000_000_000) in backend.asked)
        assert browser.run("return location.hash") == "#filter=critical&interval=300"
    browser.call(browser.element("option[value='60']") + "/click")
    eventually(lambda: "does not answer" in browser.texts("#problems")[0])


def test_the_real_daemons_report_fills_the_page(browser, tmp_path):
    vif = NarrowVif(tmp_path / "sys")
    vif.tree.set("eth0")
    guests = "guests: {static: [{device: vif1.0, name: '<script>'}]}\n"
    (tmp_path / "daemon.yml").write_text(DAEMON_CONFIG + guests)
    with daemon(f"--config.file={tmp_path}/daemon.yml", f"--path.sysfs={vif.tree.root}") as ours:
        vif.carry(ours, 14)
        browser.open(f"{ours.url}/#interval=300")
        worst = browser.texts("#rows tr:first-child td")
        assert worst[:3] == ["critical", "vif1.0", "<script>"]
        assert worst[6].startswith("32 bits")
        assert browser.devices() == ["vif1.0", "eth0"]
        assert browser.texts("#sources .badge, #problems p") == ["up"]
        assert not {"NaN", "undefined", "null"} & set(
            browser.run("return document.body.innerText").split()
        )
