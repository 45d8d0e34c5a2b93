"""Statements in headless Chromium: on a desk, on a phone and on paper."""

import base64
import csv
import re

import pytest

from tests.rigs.browser import chromium
from tests.store.rig import DAY, GB, MARCH, ask, span, write

CUSTOMER = "</title><script>document.title='run'</script> & \"Söhne\""
NAMES = ["<img src=x onerror=alert(1)>", "{{ 7 * 7 }}</svg><!--", "W" * 255, "a\u202eb\x1b[2J"]
SHOWN = sorted([*NAMES[:3], r"a\u202eb\x1b[2J"])

CUT_OFF_OR_OVERLAPPING = """
return [...document.querySelectorAll('svg[role]')].flatMap(svg => {
  const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll('text')];
  const boxes = texts.map(text => text.getBoundingClientRect());
  const touch = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return texts.filter((_, at) => boxes[at].left < frame.left || boxes[at].right > frame.right
    || boxes.slice(0, at).some(other => touch(other, boxes[at]))).map(text => text.textContent);
});
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("statements")
    spans = [
        span(f"key{n}", MARCH, 900 * GB, 300 * GB, length=30 * DAY, name=name, uuid=name, nic=name)
        for n, name in enumerate(NAMES)
    ]
    write(folder, spans)
    with (folder / "plans.csv").open("w", encoding="utf-8") as file:
        rows = [(f"key{n}", CUSTOMER, "1TB", "1.5Mbit") for n in range(len(NAMES))]
        csv.writer(file).writerows([("guest", "customer", "quota", "commit"), *rows])

    def made(who):
        flags = "--month=2024-03", "--plans", folder / "plans.csv", "--output", folder / "out.html"
        assert ask("statement", folder, who, *flags).code == 0
        browser.open((folder / "out.html").as_uri())

    return made


def test_hostile_names_stay_text_and_nothing_is_fetched(browser, show):
    for who, heading in [
        (f"--customer={CUSTOMER}", CUSTOMER),
        ("key0", NAMES[0]),
        ("key1", NAMES[1]),
    ]:
        show(who)
        assert browser.texts("h1") == [heading] and heading in browser.run("return document.title")
        assert browser.texts("script, img") == [] and len(browser.texts("svg[role]")) == 2
        assert browser.run("return performance.getEntriesByType('resource')") == []
        assert browser.call("/se/log", type="browser") == []
        if heading == CUSTOMER:
            assert browser.texts("#servers bdi") == SHOWN
            assert [item.rsplit(": 31 Mar")[0] for item in browser.texts("#notes li")] == SHOWN


@pytest.mark.parametrize("width", [360, 1200])
def test_it_fits_the_screen(browser, show, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.call("/goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=metrics)
    show(f"--customer={CUSTOMER}")
    assert browser.run("return document.documentElement.scrollWidth") <= width
    assert browser.run(CUT_OFF_OR_OVERLAPPING) == []


def test_pointing_at_a_bar_finds_its_values(browser, show):
    show("key0")
    script = """
    const svg = document.querySelector('svg[role]'); svg.scrollIntoView();
    const plot = svg.querySelector('g').getBoundingClientRect();
    return document.elementFromPoint(plot.left + plot.width * 9.5 / 31, plot.top + 5).textContent;
    """
    assert browser.run(script) == "10 March 2024: Sent 30 GB, Received 10 GB"


def test_a_month_prints_on_three_pages(browser, show):
    show("key0")
    pdf = base64.b64decode(browser.call("/print", page={"width": 21.0, "height": 29.7}))
    assert len(re.findall(rb"/Type /Page\b", pdf)) in (2, 3)
