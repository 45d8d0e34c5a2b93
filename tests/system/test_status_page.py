"""The status page in headless Chromium: on made-up reports, and then on a real daemon."""

import os
import time
from datetime import datetime, timezone

import pytest
import yaml

from tests.rigs.browser import Browser, chromium
from tests.rigs.processes import daemon, eventually, fetch
from tests.store.rig import DAY, GB, SLOT, event, span, write
from tests.system.narrow_vif import DAEMON_CONFIG, NarrowVif
from tests.web.rig import FakeBackend, serving, users

HOSTILE = "<img src=x onerror=alert(1)> &#?%'\""
OLD, NEW = (f"{n * 8}-0000-4000-8000-{n * 12}" for n in "ab")
ENTER, END = "\ue007", "\ue010"

# The page asks by this clock, so the tests need not wait for it.
LATER = """const real = performance.now.bind(performance), later = real() + 600e3;
performance.now = () => real() + later;
document.dispatchEvent(new Event('visibilitychange'));"""


class StatusPage(Browser):
    def open(self, url):
        super().open(url)
        self.wait_for("#updated", "Updated")

    def wait_for(self, selector, text):
        eventually(lambda: text in " ".join(self.texts(selector)))

    def names(self):
        return self.texts("#rows td:first-child a")

    def first_row(self):
        return [text.strip() for text in self.texts("#rows tr:first-child td")]

    def click(self, selector):
        self.call(self.element(selector) + "/click")

    def type(self, selector, text):
        self.call(self.element(selector) + "/value", text=text)

    def refresh_until(self, selector, text):
        eventually(lambda: self.run(LATER) or text in " ".join(self.texts(selector)))

    def emulate(self, width=1440, scheme="light"):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        for name, params in (("setDeviceMetricsOverride", metrics), ("setEmulatedMedia", media)):
            self.call("/goog/cdp/execute", cmd=f"Emulation.{name}", params=params)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium"), StatusPage) as page:
        yield page


@pytest.fixture
def page(started):
    started.emulate()
    return started


def entry(device, guest, rate=0, status="ok", code=None, bits=None, **more):
    counter = {
        "width_bits": bits,
        "queues": 1,
        "observed_max": 1,
        "bytes_per_second": rate,
        "risk_ratio": rate * 300 / 2**32,
        "safe_interval_seconds": 2**32 / rate if rate else None,
    }
    return {
        "device": device,
        "target": "local",
        "guest": guest,
        "guest_name": guest,
        "interval_seconds": 300,
        "status": status,
        "findings": [{"code": code, "status": status, "message": HOSTILE}] if code else [],
        "history": [rate] * 60,
        "rates_known": True,
        "rx_bytes": counter,
        "tx_bytes": counter | {"bytes_per_second": rate / 50},
    } | more


def report(*interfaces):
    def source(target, **fields):
        return {"target": target, "up": True, "interval_seconds": 10, "age_seconds": 2} | fields

    def host(target, verdict):
        return {"target": target, "verdict": verdict, "basis": "wrap", "message": HOSTILE}

    return {
        "version": "1.2.3",
        "store": {"ok": False, "error": f"disk full {HOSTILE}"},
        "config": {"ok": True},
        "sources": [
            source("xen2"),
            source("local"),
            source("xen3", up=False, error="no reply", age_seconds=95),
        ],
        "hosts": [host("xen2", "suspect"), host("local", "affected"), host("xen3", "healthy")],
        "interfaces": list(interfaces),
    }


@pytest.fixture
def backend():
    made = FakeBackend(web_usage="false")
    busy = {"code": "unsafe_interval", "bits": 32, "advised_interval_seconds": 15}
    made.document = report(
        entry("vif10.0", "idle", bits=64),
        entry("eth0", None, 5, rates_known=False),
        entry("vif3.0", HOSTILE, 1000),
        entry("vif2.0", "db", 10**7, "warning", "near_limit", bits=32),
        entry("vif2.1", "db", 10**6),
        entry("vif2.0", "db", 10**7, target="xen2"),  # the same vif, seen by SNMP
        entry("vif7.0", "far", 2000, target="xen3"),
        entry("eth1", "transit", 5000, uplink=True),
        entry("vif1.0", "web", 75_000_000, "critical", **busy),
    )
    return made


@pytest.fixture
def url(backend):
    with serving(backend) as server:
        yield f"http://127.0.0.1:{server.address[1]}/"


def month_start_ms():
    now = datetime.now(timezone.utc)
    return int(datetime(now.year, now.month, 1, tzinfo=timezone.utc).timestamp()) * 1000


def contrast(first, second):
    """WCAG's ratio for two `rgb(r, g, b)` colours."""

    def luminance(colour):
        parts = [int(part) / 255 for part in colour[4:-1].split(",")]
        r, g, b = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05

    darker, lighter = sorted(map(luminance, (first, second)))
    return lighter / darker


def lowest_contrast(page):
    pairs = page.run(
        """const ground = (e) => {
             const own = getComputedStyle(e).backgroundColor;
             return own.startsWith('rgba') ? ground(e.parentElement) : own;
           };
           return [document.body, ...document.querySelectorAll('body *')]
             .map(e => [getComputedStyle(e).color, ground(e)]);"""
    )
    return min(contrast(*pair) for pair in pairs), contrast(pairs[0][1], "rgb(0, 0, 0)") < 2


def test_hosts_come_first_and_then_guests_in_their_own_directions(page, url):
    page.open(url)
    down, affected, suspect = page.texts("#hosts li")
    assert "xen3 cannot be polled" in down and "no reply" in down
    assert "This host has 32-bit counters" in affected and "Linux 4.10" in affected
    assert "xen2 may have" in suspect
    assert page.names() == ["web", "db", "transit", "far", HOSTILE, "idle"]
    assert page.first_row()[1:4] == ["critical", "600 Mbit/s", "12 Mbit/s"]
    assert page.texts("#rows td:nth-child(3)")[1:3] == ["88 Mbit/s ", "800 bit/s "]
    verdicts = [text.strip() for text in page.texts("#rows td:last-child")]
    assert [verdicts[n] for n in (0, 1, -1)] == ["Wrong: loses wraps", "Near the limit", "Right"]
    assert page.texts("#rows .old .badge") == ["95 s old"]
    page.wait_for("#usage-note", "withheld. Stored usage is not served; set web.usage to")


def test_interfaces_show_the_advised_interval_and_its_limit(page, url):
    page.open(f"{url}#list=interfaces")
    assert page.first_row()[5:8] == ["web", "32 bits", "15 s limit 57.3 s"]
    page.click("#tabs a:last-child")
    eventually(lambda: page.names() == ["eth0"])
    assert page.first_row()[2:4] == ["\N{EN DASH}"] * 2  # it has been read only once


def test_the_view_follows_the_address_and_back_works(page, url):
    page.open(url)
    page.type("[data-focus='sort received']", ENTER)
    eventually(lambda: page.names()[2:4] == ["transit", "far"] and page.texts("[aria-sort]"))
    page.type("[data-focus='sort received']", ENTER)
    eventually(lambda: page.names()[0] == "idle")
    assert page.run("return document.activeElement.textContent") == "Received"
    page.type("#filter", "NEAR the")
    assert page.names() == ["db"]
    assert page.run("return location.hash") == "#sort=received&filter=NEAR+the"
    page.call("/back")
    eventually(lambda: len(page.names()) == 6)
    page.call("/url", url=f"{url}#filter=eth0")  # no guest has it
    eventually(lambda: page.names() == ["eth0"])
    assert page.run("return document.querySelector('#filter').value") == "eth0"


@pytest.mark.parametrize(("typed", "seconds"), [("5m", 300), ("60", 60), ("15m", 900), ("own", 0)])
def test_any_poller_can_be_judged(page, url, backend, typed, seconds):
    page.open(f"{url}#interval={typed}")
    assert backend.asked[0] == ([], seconds * 10**9 or None)


def test_a_selection_pauses_the_page_and_it_says_so(page, url, backend):
    page.open(url)
    page.run("getSelection().selectAllChildren(document.querySelector('#rows td'))")
    page.wait_for("#paused:not([hidden])", "Paused")
    backend.document = report(entry("vif5.0", "new"))
    page.run(LATER)
    assert (len(backend.asked), page.names()[0]) == (1, "web")
    page.run("getSelection().removeAllRanges()")
    page.wait_for("#rows", "new")
    assert page.texts("#paused:not([hidden])") == []


def test_each_failure_has_its_cause_and_the_page_recovers(page, backend, tmp_path):
    (web := tmp_path / "web.yml").write_text(users(alice="pw"))
    with serving(backend, web) as server:
        page.open(f"http://alice:pw@127.0.0.1:{server.address[1]}/")
        good, backend.document = backend.document, None
        page.refresh_until("#problems", "answers with error 500")
    page.refresh_until("#problems", "has stopped")
    assert "s old" in page.texts("#problems .age")[0] and page.names()[0] == "web"
    backend.document = good | {"version": "1.2.4"}
    with serving(backend, web, port=server.address[1]):
        page.refresh_until("#version", "1.2.4")
        assert page.texts("#problems .age, .stale") == []


def test_the_filter_and_the_order_reach_beyond_the_rows_shown(page, url, backend):
    backend.document = report(*(entry(f"vif{n}.0", f"web{n}", 2000 - n) for n in range(1100)))
    page.open(f"{url}#sort=-name")
    assert page.names()[:2] == ["web1099", "web1098"]
    page.type("#more", ENTER)  # a click can miss while the rows above take their height
    assert len(page.names()) == 1100
    page.run("scrollTo(0, 5000)")
    page.click("[data-focus='sort name']")
    eventually(lambda: page.names()[0] == "web0")
    assert page.run("return document.querySelector('#rows tr').getBoundingClientRect().top") > 0
    page.type("#filter", "vif77.0")
    assert page.names() == ["web77"]


def test_a_hosts_link_finds_its_interfaces_alone(page, url, backend):
    backend.document["interfaces"].append(entry("vif1.0", "xen2-mirror"))
    page.open(url)
    page.click("[data-focus='host xen2']")
    eventually(lambda: page.names() == ["vif2.0"])
    page.call("/url", url=f"{url}#filter=This+host+db")
    eventually(lambda: page.names() == ["db"])


def test_one_slow_answer_does_not_slow_the_page_but_two_do(page, url):
    page.open(url)
    script = """const done = arguments[0], real = [performance.now, fetch];
      import('./feed.js').then(async ({ Feed }) => {
        let now = 0, asked = 0;
        const counts = [], feed = new Feed({ everyMs: 5, costFactor: 100, timeoutMs: 9e3 }, Object);
        performance.now = () => now;
        fetch = async (url) => {
          if (url.pathname === '/slow') [asked, now] = [asked + 1, now + 9];
          return new Response('{}');
        };
        for (const wait of [0, 5, 5, 55]) {
          now += wait;
          await feed.follow('slow');
          counts.push(asked);
        }
        [performance.now, fetch] = real;
        done(counts);
      })"""
    assert page.call("/execute/async", script=script, args=[]) == [1, 2, 2, 3]


@pytest.fixture
def resold(tmp_path, monkeypatch):
    """In this cycle the key `shop` was OLD's, who sent 7 GB, and then NEW's, who sent 2 GB."""
    monkeypatch.setenv("TZ", "UTC")
    start = month_start_ms()
    spans = [
        span("shop", start, 7 * GB, length=1000, uuid=OLD, name="shop"),
        span("shop", start + 1000, 2 * GB, length=1000, uuid=NEW, name="shop"),
        span("web", start, 5 * GB, GB, length=1000, sent_possibly_missed=3 * GB),
    ]
    write(tmp_path / "state", spans, now=int(time.time() * 1000))
    made = FakeBackend(state_dir=tmp_path / "state")
    made.document = report(entry("vif1.0", "shop", 9, guest_uuid=NEW), entry("vif2.0", "web"))
    return made


def test_a_key_that_changed_hands_is_warned_of_and_each_owner_has_a_view(page, resold):
    with serving(resold) as server:
        page.open(f"http://127.0.0.1:{server.address[1]}/")
        page.wait_for("#updated", "usage")
        assert page.texts("#rows td:nth-child(6)") == ["9 GB see warning", "6 GB up to +3 GB"]
        page.click("#rows a")
        page.wait_for("#stored-note", "shop stood for 2 UUIDs")
        page.click(f"#stored-note a[href$='{NEW}']")
        page.wait_for("#tiles", "2,000,000,000 bytes")
        assert page.texts("#stored-note p") == []


def test_owners_with_plans_of_their_own_each_have_a_row(page, resold):
    resold.plans = lambda: f"guest,quota\n{OLD},14GB\n{NEW},8GB\n".encode()
    with serving(resold) as server:
        page.open(f"http://127.0.0.1:{server.address[1]}/#filter=shop")
        page.wait_for("#rows", "stopped")
        assert page.texts("#rows td:nth-child(7)") == ["25% of 8 GB", "50% of 14 GB"]
        page.click("#rows tr:last-child a")
        page.wait_for("#tiles", "7,000,000,000 bytes")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("shown", ["guests", "interfaces"])
def test_the_lists_fit_a_phone_with_enough_contrast(page, url, scheme, shown):
    page.emulate(360, scheme)
    page.open(f"{url}#list={shown}")
    ratio, is_dark = lowest_contrast(page)
    assert ratio >= 4.5 and is_dark == (scheme == "dark")
    cells = "[...document.querySelectorAll('#rows td')]"
    edges = page.run(f"return {cells}.map(cell => cell.getBoundingClientRect().right)")
    assert max(edges) <= 360 and page.run("return document.documentElement.scrollWidth") <= 360


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Its guest sent 3 GB and 6 GB in the last two slots of the last month."""
    folder, month_ms = tmp_path_factory.mktemp("real"), month_start_ms()
    spans = [span(HOSTILE, month_ms - n * SLOT, sent * GB) for n, sent in ((2, 3), (1, 6))]
    events = [event(month_ms - DAY, HOSTILE, message=HOSTILE)]
    write(folder / "state", spans, now=int(time.time() * 1000), state=b"", events=events)
    vif = NarrowVif(folder / "sys")
    vif.tree.set("eth0")
    (folder / "plans.csv").write_text("guest,quota,direction\n*,20GB,sent\n")
    more = {"guests": {"static": [{"device": vif.device, "name": HOSTILE}]}, "host_name": "xen1"}
    more |= {"plans_file": "plans.csv", "state_dir": "state", "sysfs": "sys"}
    (folder / "daemon.yml").write_text(DAEMON_CONFIG + yaml.safe_dump(more))
    with daemon(f"--config.file={folder}/daemon.yml", env=os.environ | {"TZ": "UTC"}) as running:
        vif.carry(running, 20)
        yield running


def test_a_real_guest_from_the_list_to_its_statement(page, real):
    page.call("/se/log", type="browser")
    page.open(real.url)
    page.wait_for("#rows", "14 GB")  # 20 steps of 700 MB
    assert (page.names(), page.first_row()[6]) == ([HOSTILE], "70% of 20 GB")
    page.type("#rows a", ENTER)
    page.wait_for("#tiles", "14,000,000,000 bytes")
    page.wait_for("#nics", "a wrap at 32 bits")
    assert "netback's f" in page.texts("#nics")[0]

    page.type("[data-focus='Last cycle']", ENTER)
    page.wait_for("#tiles", "9,000,000,000 bytes")
    assert page.texts("#days tbody tr:first-child td")[:2] == ["9 GB", "0 B"]
    assert "restarted" in page.texts("#events b")[0] and HOSTILE in page.texts("#events")[0]
    page.type("figure", END)
    assert page.texts(".readout")[0].endswith("23:55: Sent 160 Mbit/s, Received 0 bit/s")
    area = {"element-6066-11e4-a52e-4f735466cecf": page.element(".columns g rect:last-child")[9:]}
    move = {"type": "pointerMove", "origin": area, "x": 0, "y": 0}
    page.call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": [move]}])
    page.wait_for(".readout", "Sent 9 GB")
    links = page.run("return [...document.querySelectorAll('a[download]')].map(a => a.href)")
    statement, by_day, by_slot = map(fetch, links)
    assert "9,000,000,000" in statement and ",9000000000," in by_day and ",6000000000," in by_slot

    assert page.texts("#name bdi") == [HOSTILE] and page.texts("body img, body script") == []
    assert not {"NaN", "undefined", "null"} & set(
        page.run("return document.body.innerText").split()
    )
    assert page.call("/se/log", type="browser") == []  # no error, and nothing blocked
    loaded = page.run("return performance.getEntriesByType('resource').map(r => r.name)")
    assert all(name.startswith(real.url) for name in loaded)
    markup = "try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"
    assert page.run(markup) == "TypeError"
    for scheme in ("light", "dark"):
        page.emulate(360, scheme)
        assert lowest_contrast(page)[0] >= 4.5
        assert page.run("return document.documentElement.scrollWidth") <= 360
    lines = """return [...document.querySelectorAll('.plain td.number')].map((cell) => {
      const range = new Range();
      range.selectNodeContents(cell);
      return range.getClientRects().length;
    })"""
    assert set(page.run(lines)) == {1}  # no number is broken


def test_an_interface_has_a_view_and_an_unknown_guest_is_told(page, real):
    page.open(f"{real.url}/#interface=eth0&target=local")
    page.wait_for("#nics", "neither wrapped")
    page.open(f"{real.url}/#guest=nobody")
    page.wait_for("#stored-note", "no guest in the store has the key, name or UUID 'nobody'")
