// The rows of the lists. A cell has its text, perhaps a second line, and the value to sort by.

import * as format from "./format.js";
import * as judge from "./judgement.js";

const cell = (text, value = text, more = {}) => ({ text, value, ...more });
const rate = (value) => cell(format.rate(value), value ?? null);
const NOTHING = cell("–", null);

/** `key` is its name in the address. Those that are `high` sort the highest first. */
export const guestColumns = (poller) => [
  { key: "name", title: "Guest" },
  { key: "status", title: "Status", high: true },
  { key: "sent", title: "Sent", kind: "number", high: true, hint: "Now, as the guest sees it" },
  {
    key: "received",
    title: "Received",
    kind: "number",
    high: true,
    hint: "Now, as the guest sees it",
  },
  {
    key: "recent",
    title: "Last 20 min",
    kind: "trend",
    high: true,
    hint: "Both ways, each row on its own scale",
  },
  {
    key: "usage",
    title: "This cycle",
    kind: "number",
    high: true,
    hint: "What its plan bills, or else both ways",
  },
  { key: "quota", title: "Of quota", kind: "quota", high: true },
  {
    key: "poller",
    title: poller,
    high: true,
    hint: "Whether a tool that reads the raw counters gets it right",
  },
];

export const interfaceColumns = [
  { key: "name", title: "Interface" },
  { key: "status", title: "Status", high: true },
  {
    key: "receive",
    title: "Receive",
    kind: "number",
    high: true,
    hint: "By the host: on a vif, what the guest sends",
  },
  {
    key: "transmit",
    title: "Transmit",
    kind: "number",
    high: true,
    hint: "By the host: on a vif, what the guest receives",
  },
  {
    key: "recent",
    title: "Last 20 min",
    kind: "trend",
    high: true,
    hint: "Both ways, each row on its own scale",
  },
  { key: "guest", title: "Guest" },
  { key: "width", title: "Width" },
  {
    key: "interval",
    title: "Safe interval",
    hint: "What `check` advises. From the limit on, wraps are lost.",
  },
  { key: "findings", title: "Findings", high: true },
];

function status(entries, old, small) {
  const { target } = entries[0];
  if (old.has(target)) return cell(judge.oldText(old.get(target)), 3, { badge: "old" });
  const worst = judge.worstStatus(entries);
  return cell(worst, judge.SEVERITY[worst], { badge: worst, small });
}

function recent(entries) {
  const histories = entries.map((entry) => entry.history);
  return cell(
    format.trend(histories),
    histories.flat().reduce((sum, value) => sum + value, 0),
  );
}

function usageCells(usage) {
  if (!usage) return [NOTHING, NOTHING];
  const used = usage.billed_bytes ?? usage.sent_bytes + usage.received_bytes;
  const ratio = usage.quota_used_ratio ?? null;
  const quota =
    ratio === null ? {} : { meter: ratio, small: `of ${format.bytes(usage.quota_bytes)}` };
  return [cell(format.bytes(used), used), cell(format.share(ratio), ratio, quota)];
}

const place = (entry) => entry.target !== "local" && `on ${entry.target}`;
const joined = (...parts) => parts.filter(Boolean).join(", ");

function runningGuest(seen, usage, old) {
  const entries = judge.bestView(seen, old);
  const [{ guest, guest_name: name, guest_uuid: uuid, target }] = entries;
  const poller = judge.pollerVerdict(entries);
  const small = joined(
    usage?.customer,
    entries.map((entry) => entry.device).join(" "),
    place(entries[0]),
  );
  const [sent, received] = [0, 1].map((side) => judge.rateOf(entries, side));
  return {
    key: guest,
    isOld: old.has(target),
    hidden: [
      guest,
      uuid,
      ...seen.flatMap((each) => [each.target, ...each.findings.map((f) => f.code)]),
    ],
    rank: sent + received,
    cells: [
      cell(name || guest, undefined, { opens: { guest }, small }),
      status(entries, old, joined(...judge.ownFaults(entries))),
      rate(sent),
      rate(received),
      recent(entries),
      ...usageCells(usage),
      cell(poller.text, poller.rank),
    ],
  };
}

function absentGuest(usage) {
  const { guest, name, uuid, customer } = usage;
  const first = cell(name || guest, undefined, { opens: { guest }, small: customer });
  const gone = cell("stopped", -1, { badge: "stopped" });
  const cells = [first, gone, NOTHING, NOTHING, cell("", null), ...usageCells(usage), NOTHING];
  return { key: guest, hidden: [guest, uuid], rank: -1, cells };
}

/** Those that run, and those that have run in this cycle. By default the busiest come first. */
export function guestRows(report, usageRows, old) {
  const seen = new Map();
  for (const entry of report.interfaces.filter((each) => each.guest)) {
    seen.set(entry.guest, [...(seen.get(entry.guest) ?? []), entry]);
  }
  const usage = new Map();
  for (const row of usageRows.filter((each) => each.known)) {
    // A key that has changed hands may have a row for each owner.
    const isTheOneRunning = seen.get(row.guest)?.[0].guest_uuid === row.uuid;
    if (isTheOneRunning || !usage.has(row.guest)) usage.set(row.guest, row);
  }
  return [
    ...[...seen].map(([key, entries]) => runningGuest(entries, usage.get(key), old)),
    ...[...usage.values()].filter((row) => !seen.has(row.guest)).map(absentGuest),
  ];
}

/** By default the worst come first: by status, and then by the risk of losing a wrap. */
export function interfaceRows(report, old) {
  return report.interfaces.map((entry) => {
    const { device, target, guest } = entry;
    const findings = entry.findings.filter(({ code }) => code !== "narrow_counter"); // see Width
    findings.sort((a, b) => judge.SEVERITY[b.status] - judge.SEVERITY[a.status]);
    const risk = Math.max(0, ...judge.counters(entry).map((counter) => counter.risk_ratio));
    const [advised, limit] = judge.safeInterval(entry);
    const narrowest = judge.narrowest(entry);
    return {
      key: `${target} ${device}`,
      isOld: old.has(target),
      hasGuest: Boolean(guest),
      hidden: [guest, entry.guest_uuid, target, ...entry.findings.map((finding) => finding.code)],
      rank: judge.SEVERITY[entry.status] + risk / (1 + risk),
      cells: [
        cell(device, undefined, {
          opens: { interface: device, target },
          small: joined(place(entry), entry.alias),
        }),
        status([entry], old),
        rate(entry.rx_bytes?.bytes_per_second),
        rate(entry.tx_bytes?.bytes_per_second),
        recent([entry]),
        guest ? cell(entry.guest_name || guest, undefined, { opens: { guest } }) : NOTHING,
        cell(judge.width(narrowest), narrowest?.width_bits ?? null),
        cell(advised, entry.advised_interval_seconds ?? null, { small: limit }),
        cell(
          findings.map((finding) => format.sentence(finding.message)).join(" "),
          findings.length,
        ),
      ],
    };
  });
}
