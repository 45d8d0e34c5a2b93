// An interface's figures, evidence and remedy, as `check` gives them.

import { element, points, withCode } from "./dom.js";
import * as format from "./format.js";
import * as judge from "./judgement.js";

const grouped = (number) => number.toLocaleString("en");

function figures(entry) {
  const counters = judge.counters(entry);
  const inDoubt = counters.some((counter) => counter.total_max > counter.total);
  const rows = [
    ["Width", judge.width],
    ["Now", (counter) => format.rate(judge.rateNow(entry, counter))],
    [
      `Peak over ${format.duration(entry.interval_seconds)}`,
      (counter) => format.rate(counter.peak_bytes_per_second),
    ],
    ["Wraps", (counter) => grouped(counter.wraps)],
    ["Total bytes", (counter) => grouped(counter.total)],
    inDoubt && ["At most", (counter) => grouped(counter.total_max)],
  ];
  const heading = (counter) => {
    const name = counter === entry.rx_bytes ? "rx" : "tx";
    const way = counter === judge.sides(entry)[0] ? "sent" : "received";
    return element("th.number", entry.guest ? `${name} (${way})` : name);
  };
  const line = ([title, show]) =>
    element(
      "tr",
      element("th", { scope: "row" }, title),
      counters.map((each) => element("td.number", show(each))),
    );
  return element(
    "table.plain",
    element("thead", element("tr", element("td"), counters.map(heading))),
    element("tbody", rows.filter(Boolean).map(line)),
  );
}

export function drawDiagnosis(entry, old, interval) {
  const place = [
    entry.nic && `NIC ${entry.nic}`,
    entry.target !== "local" && `on ${entry.target}`,
    entry.alias,
  ];
  const [advised, limit] = judge.safeInterval(entry);
  const listed = (title, texts) => texts.length && [element("h4", title), points(texts)];
  return element(
    old.has(entry.target) ? "article.nic.old" : "article.nic",
    element(
      "h3",
      element("bdi", format.visible(entry.device)),
      " ",
      judge.statusBadge([entry], old),
      " ",
      element("span.quiet", format.visible(place.filter(Boolean).join(", "))),
    ),
    element(
      "div",
      figures(entry),
      element(
        "p",
        `${judge.pollerName(interval, [entry])}: `,
        element("b", judge.pollerVerdict([entry]).text),
      ),
      element("p", "Safe interval: ", element("b", advised), limit && ` (${limit})`),
    ),
    element(
      "div",
      listed("Evidence", entry.evidence.map(format.visible)),
      listed("Remedy", entry.remedies.map(withCode)),
    ),
  );
}
