// What the daemon's report says of an interface, a guest or a source, in a few words.

import { badge } from "./dom.js";
import * as format from "./format.js";

export const SEVERITY = { ok: 0, warning: 1, critical: 2 };

/** Worst first. The last fits when nothing else does. */
const POLLER_VERDICTS = [
  ["Wrong: loses wraps", (entry) => has(entry, "unsafe_interval")],
  ["Near the limit", (entry) => has(entry, "near_limit")],
  ["Wrong if narrow", (entry) => has(entry, "unknown_width")],
  ["Most misread its wraps", (entry) => narrow(entry).some((counter) => counter.queues > 1)],
  ["Right if it corrects wraps", (entry) => narrow(entry).length],
  ["Right so far", (entry) => counters(entry).some((counter) => !counter.width_bits)],
  ["Right", () => true],
];
const OWN_FAULTS = {
  stuck_counter: "counter stuck",
  hidden_wraps: "bytes missing",
  wraps_suspected: "bytes may be missing",
  frequent_reconnects: "reconnects often",
};

const has = (entry, code) => entry.findings.some((finding) => finding.code === code);
const narrow = (entry) =>
  counters(entry).filter((counter) => counter.width_bits && counter.width_bits < 64);

export const counters = (entry) =>
  [entry.rx_bytes, entry.tx_bytes].filter((counter) => counter && counter.observed_max !== null);

/** Its guest's directions: sent, then received. */
export const sides = (entry) =>
  entry.uplink ? [entry.tx_bytes, entry.rx_bytes] : [entry.rx_bytes, entry.tx_bytes];

export const worstStatus = (entries) =>
  Object.keys(SEVERITY)[Math.max(...entries.map((entry) => SEVERITY[entry.status]))];

export const ownFaults = (entries) =>
  Object.keys(OWN_FAULTS)
    .filter((code) => entries.some((e) => has(e, code)))
    .map((code) => OWN_FAULTS[code]);

export function pollerVerdict(entries) {
  const index = POLLER_VERDICTS.findIndex(([, fits]) => entries.some(fits));
  return { text: POLLER_VERDICTS[index][0], rank: POLLER_VERDICTS.length - index };
}

export function pollerName(interval, entries) {
  if (interval === "own") return "countermon's polling";
  return `A poller every ${entries.length ? format.duration(entries[0].interval_seconds) : "…"}`;
}

/** The age of the figures of each target that has missed a poll. */
export function oldTargets(report) {
  const missed = (source) => source.age_seconds > source.interval_seconds * (source.up ? 3 : 1) + 1;
  const old = report.sources.filter(
    (source) => missed(source) || (!source.up && source.age_seconds == null),
  );
  return new Map(old.map((source) => [source.target, source.age_seconds]));
}

export const oldText = (seconds) => (seconds == null ? "old" : `${format.age(seconds)} old`);

export const statusBadge = (entries, old) =>
  old.has(entries[0].target)
    ? badge("old", oldText(old.get(entries[0].target)))
    : badge(worstStatus(entries));

/** One guest's interfaces on one target. Two may see it, and their rates must not add up. */
export function bestView(entries, old) {
  const targets = [...new Set(entries.map((entry) => entry.target))];
  const views = targets.map((target) => entries.filter((entry) => entry.target === target));
  const worth = (view) => (old.has(view[0].target) ? -1 : rateOf(view, 0) + rateOf(view, 1));
  return views.reduce((best, view) => (worth(view) > worth(best) ? view : best));
}

/** Null until it has been read twice. */
export const rateNow = (entry, counter) => (entry.rates_known ? counter.bytes_per_second : null);

export function rateOf(entries, side) {
  const rates = entries.map((entry) => rateNow(entry, sides(entry)[side]));
  return rates.includes(null) ? null : rates.reduce((sum, rate) => sum + rate);
}

export function width(counter) {
  if (!counter?.width_bits) return "unknown";
  const { width_bits: bits, queues } = counter;
  return bits < 64 && queues > 1 ? `${bits} bits x ${queues}` : `${bits} bits`;
}

export const narrowest = (entry) =>
  counters(entry).sort((a, b) => (a.width_bits ?? 99) - (b.width_bits ?? 99))[0];

/** The interval that `check` advises, and the one from which wraps are lost. */
export function safeInterval(entry) {
  if (!entry.advised_interval_seconds) return ["any"];
  const limits = counters(entry).map((counter) => counter.safe_interval_seconds ?? Infinity);
  const limit = entry.burst_safe_interval_seconds ?? Math.min(...limits);
  return [format.duration(entry.advised_interval_seconds), `limit ${format.duration(limit)}`];
}
