// The rows of the lists. A cell has its text, perhaps a second line, and the value to sort by.

import * as format from "./format.js";
import * as judge from "./judgement.js";
import { isAbout } from "./notes.js";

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
    hint: "What its plan bills, or else both ways, and how much more there may have been",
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

/** Of the bytes that its plan bills. `bound` is "" for the certain ones, or "_max". */
function billed(usage, bound) {
  const [sent, received] = [usage[`sent${bound}_bytes`], usage[`received${bound}_bytes`]];
  return { sent, received, max: Math.max(sent, received) }[usage.direction] ?? sent + received;
}

function usageCells(usage) {
  if (!usage) return [NOTHING, NOTHING];
  const used = billed(usage, "");
  const doubt = billed(usage, "_max") - used;
  const small = usage.isWarnedOf ? "see warning" : doubt > 0 && `up to +${format.bytes(doubt)}`;
  const ratio = usage.quota_used_ratio ?? null;
  const quota = ratio !== null && {
    meter: ratio,
    isOver: ratio > 1,
    small: `of ${format.bytes(usage.quota_bytes)}`,
  };
  return [cell(format.bytes(used), used, { small }), cell(format.share(ratio), ratio, quota)];
}

const place = (entry) => entry.target !== "local" && `on ${entry.target}`;
const hiddenWords = ({ device, target, findings }) => [
  device,
  target,
  target === "local" && "This host",
  ...findings.map((finding) => finding.code),
];
const joined = (...parts) => parts.filter(Boolean).join(", ");

function runningGuest(seen, usage, key, old) {
  const entries = judge.bestView(seen, old);
  const [{ guest, guest_name: name, guest_uuid: uuid, target }] = entries;
  const poller = judge.pollerVerdict(entries);
  const small = joined(
    usage?.customer,
    entries[0].uplink && "uplink",
    entries
      .map((entry) => entry.device)
      .sort(format.natural)
      .join(" "),
    place(entries[0]),
  );
  const [sent, received] = [0, 1].map((side) => judge.rateOf(entries, side));
  return {
    key,
    isOld: old.has(target),
    hidden: [guest, uuid, ...seen.flatMap((each) => hiddenWords(each))],
    rank: sent + received,
    cells: [
      cell(name || guest, undefined, { opens: { guest: key }, small }),
      status(entries, old, joined(...judge.ownFaults(entries))),
      rate(sent),
      rate(received),
      recent(entries),
      ...usageCells(usage),
      cell(poller.text, poller.rank),
    ],
  };
}

function absentGuest(usage, key, old) {
  const { guest, name, uuid, customer, hosts } = usage;
  const first = cell(name || guest, undefined, { opens: { guest: key }, small: customer });
  const gone = cell(hosts.some((host) => old.has(host)) ? "not seen" : "stopped", -1, {
    badge: "stopped",
  });
  const cells = [first, gone, NOTHING, NOTHING, cell("", null), ...usageCells(usage), NOTHING];
  return { key, hidden: [guest, uuid, ...hosts], rank: -1, cells };
}

/** Those that run, and those that have run in this cycle. By default the busiest come first. */
export function guestRows(report, { usage, warnings }, old) {
  const byKey = new Map();
  const under = (key) => byKey.get(key) ?? byKey.set(key, { seen: [], stored: [] }).get(key);
  for (const entry of report.interfaces.filter((each) => each.guest)) {
    under(entry.guest).seen.push(entry);
  }
  for (const row of usage.filter((each) => each.known)) {
    const isWarnedOf = warnings.some((warning) => isAbout(warning, row.guest));
    under(row.guest).stored.push({ ...row, isWarnedOf });
  }
  // A key that has changed hands may have a row for each owner. Only their UUIDs tell them apart.
  return [...byKey].flatMap(([key, { seen, stored }]) => {
    const uuid = seen.find((entry) => entry.guest_uuid)?.guest_uuid.toLowerCase();
    const own =
      seen.length &&
      (stored.find((row) => row.uuid.toLowerCase() === uuid) ??
        stored.find((row) => !uuid || !row.uuid));
    const others = stored.filter((row) => row !== own);
    const isShared = others.length + Boolean(seen.length) > 1;
    const keyOf = (its) => (isShared && its) || key;
    const absent = others.map((row) => absentGuest(row, keyOf(row.uuid), old));
    return seen.length ? [runningGuest(seen, own, keyOf(uuid), old), ...absent] : absent;
  });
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
      hidden: [guest, entry.guest_uuid, ...hiddenWords(entry)],
      rank: judge.SEVERITY[entry.status] + risk / (1 + risk),
      cells: [
        cell(device, undefined, {
          opens: { interface: device, target },
          small: joined(place(entry), entry.alias),
        }),
        status([entry], old),
        rate(judge.rateNow(entry, entry.rx_bytes)),
        rate(judge.rateNow(entry, entry.tx_bytes)),
        recent([entry]),
        guest ? cell(entry.guest_name || guest, undefined, { opens: { guest } }) : NOTHING,
        cell(judge.width(narrowest), narrowest?.width_bits ?? null),
        cell(advised, entry.advised_interval_seconds ?? null, { small: limit }),
        cell(
          findings.map((finding) => finding.message.replace(/\.$/, "")).join("; "),
          findings.length,
        ),
      ],
    };
  });
}
