// What the store knows of a guest: its graphs, days, doubts and events.

import { address } from "./address.js";
import { element, points } from "./dom.js";
import { query, urlOf } from "./feed.js";
import * as format from "./format.js";
import { drawGraph } from "./graph.js";

const EVENTS = {
  reset: "Its counters restarted, as at a reboot",
  reconnect: "Its NIC reconnected",
  stuck: "A counter stopped counting",
  rejected: "A wrong reading was left out",
  gap: "Two readings were far enough apart to hide traffic",
  width: "countermon learned where its counter wraps",
  over_rate: "Its traffic passed the configured maximum",
  vanished: "Its NIC went away, as at a shutdown or a migration",
  clock_step: "The host's clock jumped",
  silent: "Its host stopped answering, or answers again",
  reconnects: "Its NIC reconnects unusually often",
};

function choice(title, changes, isCurrent) {
  return element(
    "a",
    { href: address(changes), "aria-current": isCurrent || null, "data-focus": title },
    title,
  );
}

export function drawCycles({ month }) {
  return element(
    "nav.tabs",
    { "aria-label": "Cycle" },
    choice("This cycle", { month: "", day: "" }, !month),
    choice("Last cycle", { month: "last", day: "" }, month === "last"),
  );
}

export function drawDownloads({ guest, month }) {
  const download = (title, path, more) => {
    const href = urlOf(query(`api/v1/${path}`, { guest, month, ...more }));
    return element("a.button", { href, download: "", "data-focus": title }, title);
  };
  return element(
    "nav",
    { "aria-label": "Downloads" },
    download("Statement", "statement"),
    download("CSV by day", "usage", { by: "day", format: "csv" }),
    download("CSV by 5 min", "usage", { by: "5m", format: "csv" }),
  );
}

export function drawGraphs({ graphs, day, period }) {
  const section = (key, title, when) =>
    element(
      "section",
      element("h2", `${title} `, element("span.quiet", when)),
      drawGraph(graphs[key], title, key),
    );
  return [
    section("day", "The day", day),
    element(
      "div.columns",
      section("days", "The cycle by day", ""),
      section("slots", "The cycle's 5-minute rates", ""),
    ),
    element(
      "p.quiet",
      `The cycle runs from ${period}. These figures are from this daemon's store alone.`,
    ),
  ];
}

function drawDays(days) {
  const titles = ["Sent", "Received", "Watched"].map((title) => element("th.number", title));
  const line = (day) => {
    const amounts = [day.sent_bytes, day.received_bytes].map((count) =>
      element("td.number", { title: `${count.toLocaleString("en")} bytes` }, format.bytes(count)),
    );
    const date = element("th", { scope: "row" }, choice(day.date, { day: day.date }));
    return element("tr", date, amounts, element("td.number", format.share(day.coverage_ratio)));
  };
  return element(
    "table.plain",
    { id: "days" },
    element("thead", element("tr", element("th", "Day"), titles)),
    element("tbody", days.map(line).reverse()),
  );
}

function drawEvent({ time, kind, device, host, message }) {
  return element(
    "li",
    element("time.quiet", { datetime: time }, time.slice(0, 19).replace("T", " ")),
    " ",
    element("b", EVENTS[kind] ?? kind),
    element("small", format.visible(`${device || host}: ${message}`)),
  );
}

export function drawRecords({ days, notes, events, event_count: eventCount }) {
  const note = ({ title, text, items }) => [
    element("h3", title),
    element("p", text),
    points(items.map(format.visible)),
  ];
  const more =
    eventCount > events.length &&
    `The latest ${events.length} of ${eventCount}. \`countermon events\` lists all.`;
  return [
    element("section", element("h2", "Days"), drawDays(days)),
    element(
      "section",
      element("h2", "Events"),
      element("p.quiet", events.length ? more : "Nothing happened to its counters in this cycle."),
      element("ul.events", { id: "events" }, events.map(drawEvent)),
      element("h2", "How complete the figures are"),
      notes.length
        ? notes.flatMap(note)
        : element("p.quiet", "All the time was watched, and no traffic is in doubt."),
    ),
  ];
}
