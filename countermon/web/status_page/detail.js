// The view of one guest, or of one interface.

import { address, interval, view } from "./address.js";
import { drawDiagnosis } from "./diagnosis.js";
import { badge, byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import * as judge from "./judgement.js";
import { failureNote, isAbout, linked, showWarnings } from "./notes.js";
import { drawCycles, drawDownloads, drawGraphs, drawRecords } from "./records.js";

const BILLED = { sent: "sent", received: "received", both: "both ways", max: "the larger way" };

let drawn = {};

const tile = (title, value, below, isOver) =>
  element(
    "div",
    element("span.quiet", title),
    element(isOver ? "b.over" : "b", value),
    element("small", below),
  );

function storedTiles({ figures, bill, shares_a_pool: sharesAPool }) {
  const total = (title, side) => {
    const [certain, most] = [figures[`${side}_bytes`], figures[`${side}_max_bytes`]];
    const exact = `${certain.toLocaleString("en")} bytes`;
    return tile(
      title,
      format.bytes(certain),
      most > certain ? `${exact}, and at most ${format.bytes(most - certain)} more` : exact,
    );
  };
  const commit =
    bill.commit_bits_per_second && `, commit ${format.bits(bill.commit_bits_per_second)}`;
  const percentile = bill.billed_p95_bits_per_second ?? figures.sum_p95_bits_per_second;
  const quota = `${format.bytes(bill.billed_bytes)} of ${format.bytes(bill.quota_bytes)}, ${BILLED[bill.direction]}`;
  return [
    total("Sent in the cycle", "sent"),
    total("Received in the cycle", "received"),
    bill.quota_bytes &&
      tile(
        "Of quota",
        format.share(bill.quota_used_ratio),
        quota + (sharesAPool ? "; pooled with others" : ""),
        bill.overage_bytes,
      ),
    tile(
      "95th percentile",
      format.bits(percentile),
      BILLED[bill.direction ?? "both"] + (commit || ""),
      bill.overage_bits_per_second,
    ),
  ];
}

/** A guest's view has the guest's directions, and an interface's has the host's. */
function liveTiles(entries, old, isGuest) {
  const [{ target, rx_bytes: rx, tx_bytes: tx }] = entries;
  const when = old.has(target) ? judge.oldText(old.get(target)) : "now";
  const rates = isGuest
    ? { Sending: judge.rateOf(entries, 0), Receiving: judge.rateOf(entries, 1) }
    : {
        "Host receives": judge.rateNow(entries[0], rx),
        "Host transmits": judge.rateNow(entries[0], tx),
      };
  return Object.entries(rates).map(([title, rate]) => tile(title, format.rate(rate), when));
}

/** What is said of this guest stands above its figures, since they may be partly another's. */
function showStoredNotes(stored) {
  const { key, warnings = [] } = stored?.data ?? {};
  const own = warnings.filter((warning) => isAbout(warning, key));
  fill(
    byId("stored-note"),
    stored?.failure && failureNote(stored.failure),
    own.map((warning) => element("p.note.doubt", linked(warning))),
  );
  showWarnings(
    byId("stored-warnings"),
    warnings.filter((warning) => !own.includes(warning)),
  );
}

/** `stored` is null for an interface, since usage is kept by guest. */
export function showDetail(report, stored) {
  const asked = view();
  const data = stored?.data ?? null;
  const old = report ? judge.oldTargets(report) : new Map();
  const isAsked = (entry) =>
    asked.guest
      ? [entry.guest, entry.guest_name, entry.guest_uuid].includes(asked.guest)
      : entry.device === asked.interface && entry.target === (asked.target ?? entry.target);
  const entries = report?.interfaces.filter(isAsked) ?? [];
  entries.sort((a, b) => format.natural(`${a.target} ${a.device}`, `${b.target} ${b.device}`));
  const live = entries.length && judge.bestView(entries, old);
  const name = format.visible(
    asked.guest ? entries[0]?.guest_name || data?.name || asked.guest : asked.interface,
  );

  document.title = `${name} · countermon`;
  byId("back").href = address({ guest: "", interface: "", target: "", month: "", day: "" });
  const absent =
    report && badge("stopped", asked.guest && !old.size ? "not running here" : "not seen");
  fill(byId("name"), element("bdi", name), live ? judge.statusBadge(live, old) : absent);
  const owner = !asked.guest && entries[0]?.guest;
  const facts = [
    data?.customer,
    entries[0]?.uplink && "An uplink: what it sends leaves the host",
    asked.guest && (data?.uuid || entries[0]?.guest_uuid),
  ].filter(Boolean);
  fill(
    byId("facts"),
    element(
      "p.quiet",
      format.visible(facts.join(" · ")),
      owner &&
        element(
          "a",
          { href: address({ guest: owner, interface: "", target: "" }) },
          "Its guest's view",
        ),
    ),
    stored && stored.failure?.status !== 403 && drawCycles(asked),
    data && drawDownloads(asked),
  );
  fill(byId("tiles"), live && liveTiles(live, old, asked.guest), data && storedTiles(data));
  showStoredNotes(stored);
  fill(
    byId("nics"),
    live && element("h2", "Diagnosis"),
    entries.map((entry) => drawDiagnosis(entry, old, interval(asked))),
  );
  if (!data || drawn.data !== data || drawn.hash !== location.hash) {
    const waiting = stored && !stored.failure && element("p.quiet", "Reading the store…");
    drawn = { data, hash: location.hash };
    fill(byId("graphs"), data ? drawGraphs(data) : waiting);
    fill(byId("records"), data && drawRecords(data));
  }
}
