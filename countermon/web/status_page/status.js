// Fills the page from the daemon's report. Names reach the page only as text nodes.
"use strict";

const REFRESH_MS = 5000;
// A large report costs dom0 CPU, so wait this many times as long as it took to come.
const REFRESH_COST_FACTOR = 50;
const MAX_REFRESH_MS = 60000;
const TIMEOUT_MS = 20000;
// More rows at once make typing in the filter lag.
const PAGE_ROWS = 1000;
const GRAPH = { width: 120, height: 20 };
const SEVERITY = { critical: 2, warning: 1, ok: 0 };

const byId = (id) => document.getElementById(id);
const natural = new Intl.Collator("en", { numeric: true }).compare;

let rows = []; // worst first
let rowLimit = PAGE_ROWS;
let latestRequest = 0;
let timer;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const threeFigures = (value) => (value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

function formatRate(bytesPerSecond) {
  if (bytesPerSecond == null) return "–";
  let value = Math.round(bytesPerSecond * 8);
  for (const prefix of ["", "k", "M", "G"]) {
    if (value < 999.5) return `${threeFigures(value)} ${prefix}bit/s`;
    value /= 1000;
  }
  return `${threeFigures(value)} Tbit/s`;
}

function formatDuration(seconds) {
  if (seconds < 1) return `${threeFigures(seconds * 1000)} ms`;
  if (seconds > 365 * 86400) return "over a year";
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length || seconds === length) return `${threeFigures(seconds / length)} ${unit}`;
  }
  return `${threeFigures(seconds)} s`;
}

const counters = (entry) => [entry.rx_bytes, entry.tx_bytes].filter(Boolean);
const guestName = (entry) => entry.guest_name || entry.guest || "";

function width(entry) {
  const known = counters(entry).filter((counter) => counter.width_bits);
  if (!known.length) return element("span", "quiet", "unknown");
  const { width_bits: bits, queues } = known.sort((a, b) => a.width_bits - b.width_bits)[0];
  const summed = bits < 64 && queues > 1;
  return element("span", "", `${bits} bits`, summed && element("small", "", `${queues} queues`));
}

function safeInterval(entry) {
  const seconds = Math.min(...counters(entry).map((c) => c.safe_interval_seconds ?? Infinity));
  return seconds === Infinity ? element("span", "quiet", "any") : formatDuration(seconds);
}

function graph(entry) {
  const history = entry.history;
  if (history.length < 2) return "";
  const peak = Math.max(...history);
  const x = (index) => (GRAPH.width * index) / (history.length - 1);
  const y = (value) => GRAPH.height - 1 - ((GRAPH.height - 2) * value) / (peak || 1);
  const line = history.map((value, i) => `${x(i).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
  const span = formatDuration(history.length * entry.history_step_seconds);
  return shape(
    "svg",
    { role: "img" },
    shape("title", {}, `Peak ${formatRate(peak)} in the last ${span}`),
    shape("polygon", { points: `${x(0)},${y(0)} ${line} ${GRAPH.width},${y(0)}` }),
    shape("polyline", { points: line }),
  );
}

function findings(entry) {
  return entry.findings
    .filter((finding) => finding.code !== "narrow_counter") // the Width column says it
    .sort((a, b) => SEVERITY[b.status] - SEVERITY[a.status])
    .map((finding) => element("p", finding.status === "ok" ? "quiet" : "", finding.message));
}

function drawCells(entry) {
  const place = [entry.target !== "local" && `on ${entry.target}`, entry.alias].filter(Boolean);
  const guest = element("td", "", guestName(entry));
  if (entry.guest) guest.title = entry.guest;
  return [
    element("td", "", element("span", `badge ${entry.status}`, entry.status)),
    element("td", "", entry.device, place.length && element("small", "", place.join(", "))),
    guest,
    element("td", "number", formatRate(entry.rx_bytes?.bytes_per_second)),
    element("td", "number", formatRate(entry.tx_bytes?.bytes_per_second)),
    element("td", "graph", graph(entry)),
    element("td", "", width(entry)),
    element("td", "number", safeInterval(entry)),
    element("td", "", ...findings(entry)),
  ];
}

function toRow(entry) {
  const words = [entry.device, entry.guest, entry.guest_name, entry.target, entry.alias];
  words.push(entry.status, ...entry.findings.map((finding) => finding.code));
  return {
    entry,
    words: words.join(" ").toLowerCase(),
    risk: Math.max(0, ...counters(entry).map((counter) => counter.risk_ratio ?? 0)),
    cells: null,
  };
}

function worstFirst(a, b) {
  return (
    SEVERITY[b.entry.status] - SEVERITY[a.entry.status] ||
    b.risk - a.risk ||
    natural(a.entry.target, b.entry.target) ||
    natural(a.entry.device, b.entry.device)
  );
}

function showRows() {
  const wanted = byId("filter").value.toLowerCase().split(/\s+/);
  const matching = rows.filter((row) => wanted.every((word) => row.words.includes(word)));
  const shown = matching.slice(0, rowLimit);
  // The <tr>s are kept: they remember their heights, so a refresh does not shift the view.
  const lines = [...byId("rows").children];
  for (const spare of lines.slice(shown.length)) spare.remove();
  shown.forEach((row, index) => {
    const line = lines[index] ?? byId("rows").appendChild(element("tr"));
    line.replaceChildren(...(row.cells ??= drawCells(row.entry)));
  });

  const count = (status) => matching.filter((row) => row.entry.status === status).length;
  const tally = Object.keys(SEVERITY).filter(count).map((status) => `${count(status)} ${status}`);
  const hiddenByFilter = rows.length - matching.length;
  if (hiddenByFilter) tally.push(`${hiddenByFilter} filtered out`);
  byId("summary").textContent = tally.join(" · ");
  byId("empty").hidden = matching.length > 0;
  byId("empty").textContent = rows.length ? "No interface matches." : "No interface is being polled.";
  byId("more").hidden = matching.length <= rowLimit;
  byId("more").textContent = `Show more (${matching.length - rowLimit} not shown)`;
}

function drawSource(source) {
  const every = `${source.source}, every ${formatDuration(source.interval_seconds)}`;
  const took = source.poll_duration_seconds;
  return element(
    "li",
    "",
    element("span", source.up ? "badge ok" : "badge critical", source.up ? "up" : "down"),
    element("strong", "", source.target),
    element("span", "quiet", source.up && took ? `${every}, takes ${formatDuration(took)}` : every),
    source.error && element("span", "", source.error),
  );
}

function showProblems(problems) {
  const lines = problems.filter(Boolean).map((text) => element("p", "problem", text));
  byId("problems").replaceChildren(...lines);
}

function show(report, healthy) {
  const { store, config, sources } = report;
  byId("version").textContent = report.version;
  byId("updated").textContent = `Updated ${new Date().toLocaleTimeString()}`;
  showProblems([
    !healthy && "The poll loop is making no progress, so these figures are old.",
    !store.ok && `The store is failing: ${store.error}`,
    !config.ok && `The last reload failed, so the old config is in force: ${config.error}`,
  ]);
  sources.sort((a, b) => a.up - b.up);
  byId("sources").replaceChildren(...sources.map(drawSource));
  rows = report.interfaces.map(toRow).sort(worstFirst);
  showRows();
}

function ask(path) {
  const abort = new AbortController();
  setTimeout(() => abort.abort(), TIMEOUT_MS);
  // Not against the page's own URL: fetch refuses one that holds a login.
  return fetch(new URL(path, location.origin + location.pathname), { signal: abort.signal });
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const began = performance.now();
  const interval = byId("interval").value;
  let waitMs = REFRESH_MS;
  try {
    const [response, health] = await Promise.all([
      ask(`api/v1/interfaces${interval && `?interval=${interval}`}`),
      ask("-/healthy"),
    ]);
    if (!response.ok) throw new Error(`${response.status} ${response.statusText}`);
    waitMs = Math.max(waitMs, REFRESH_COST_FACTOR * (performance.now() - began));
    const report = await response.json();
    if (request !== latestRequest) return;
    show(report, health.ok);
    document.body.classList.remove("stale");
  } catch (error) {
    if (request !== latestRequest) return;
    showProblems([`The daemon does not answer (${error.message}). Any figures below are old.`]);
    document.body.classList.add("stale");
  }
  timer = setTimeout(refreshIfWatched, Math.min(waitMs, MAX_REFRESH_MS));
}

function refreshIfWatched() {
  const selection = getSelection();
  const copying = !selection.isCollapsed && byId("rows").contains(selection.anchorNode);
  clearTimeout(timer);
  if (document.hidden || copying) timer = setTimeout(refreshIfWatched, REFRESH_MS);
  else refresh();
}

// The view lives in the URL, so that it can be sent to someone.
function rememberView() {
  const view = ["filter", "interval"].map((id) => [id, byId(id).value]).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(view)}`);
}

const view = new URLSearchParams(location.hash.slice(1));
for (const id of ["filter", "interval"]) {
  byId(id).value = view.get(id) ?? "";
  byId(id).addEventListener("change", rememberView);
}
if (byId("interval").selectedIndex < 0) byId("interval").value = "";
byId("filter").addEventListener("input", showRows);
byId("interval").addEventListener("change", refresh);
byId("more").addEventListener("click", () => {
  rowLimit += PAGE_ROWS;
  showRows();
});
document.addEventListener("visibilitychange", refreshIfWatched);
refresh();
