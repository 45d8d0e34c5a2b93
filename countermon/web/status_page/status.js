// Keeps the page in step with the address and with the daemon.

import { address, interval, view } from "./address.js";
import { showDetail } from "./detail.js";
import { byId, element, fill, keepingFocus, setText } from "./dom.js";
import { Feed, query } from "./feed.js";
import * as format from "./format.js";
import { showMore, showOverview } from "./overview.js";

const TICK_MS = 1000;
const LIVE = { everyMs: 5000, costFactor: 100, timeoutMs: 15000 };
const STORED = { everyMs: 300000, costFactor: 300, timeoutMs: 190000 };

const [listing, diagnosis] = [new Feed(LIVE, onAnswer), new Feed(LIVE, onAnswer)];
const [usage, records] = [new Feed(STORED, onAnswer), new Feed(STORED, onAnswer)];

let shownMs = null; // when the figures on the screen came
let isTyping = false;
let shownSubject;

const subject = () => view().guest || view().interface;
const liveFeed = () => (subject() ? diagnosis : listing);
const shownAge = () => format.age((Date.now() - shownMs) / 1000);
const oldText = () => (shownMs ? `The figures are ${shownAge()} old.` : "");

function isPaused() {
  const selection = getSelection();
  return selection.toString() !== "" && !document.activeElement?.matches("input");
}

function askDaemon() {
  const { guest, month, day } = view();
  const name = subject();
  const judged = interval(view()) === "own" ? "" : interval(view());
  liveFeed().follow(
    query("api/v1/interfaces", { name, interval: judged, explain: name && "true" }),
  );
  usage.follow(!name && "api/v1/usage");
  records.follow(guest && query("guest.json", { guest, month, day }));
}

function showAge() {
  setText(
    byId("updated"),
    shownMs ? `Updated ${shownAge()} ago` : !liveFeed().failure && "Loading…",
  );
  setText(byId("paused"), isPaused() && `Paused while text is selected. ${oldText()}`);
  for (const span of document.querySelectorAll(".problem .age")) span.textContent = oldText();
}

function showProblems({ data: report, failure }) {
  const texts = [
    report && !report.store.ok && `The store is failing: ${report.store.error}`,
    report && !report.config.ok && `The daemon refused its config or plans: ${report.config.error}`,
  ];
  const retry =
    failure?.status === 400
      ? element("a", { href: "#" }, "Start again")
      : "The page keeps trying. ";
  const age = report && element("span.age", { "aria-live": "off" }, oldText());
  fill(
    byId("problems"),
    failure && element("p.problem", `${format.sentence(failure.message)} `, retry, age),
    texts.filter(Boolean).map((text) => element("p.problem", format.visible(text))),
  );
  document.body.classList.toggle("stale", Boolean(failure));
}

function draw() {
  const feed = liveFeed();
  shownMs = feed.data && feed.answeredMs;
  if (feed.data) setText(byId("version"), feed.data.version);
  byId("detail").hidden = !subject();
  if (subject()) byId("overview").hidden = true;
  else if (feed.data || feed.failure) byId("overview").hidden = !feed.data;
  keepingFocus(() => {
    showProblems(feed);
    if (subject()) showDetail(feed.data, view().guest ? records : null);
    else if (feed.data) showOverview(feed.data, usage);
  });
  showAge();
}

function onAnswer() {
  if (!isPaused()) draw();
}

function showControls() {
  const [select, wanted] = [byId("interval"), interval(view())];
  if (![...select.options].some((option) => option.value === wanted)) {
    select.append(element("option", { value: wanted }, `a poller every ${wanted}`));
  }
  select.value = wanted;
  byId("filter").value = view().filter ?? "";
}

function followAddress() {
  const left = shownSubject;
  shownSubject = subject();
  isTyping = false;
  document.title = "countermon";
  getSelection().removeAllRanges();
  showControls();
  askDaemon();
  draw();
  if (shownSubject && (shownSubject !== left || view().day)) byId("name").focus();
  else if (left && !shownSubject)
    document.querySelector(`[data-focus="name ${CSS.escape(left)}"]`)?.focus();
}

function tick() {
  if (document.hidden) return;
  if (!isPaused()) {
    if (!byId("paused").hidden) draw();
    askDaemon();
  }
  showAge();
}

byId("filter").addEventListener("input", ({ target }) => {
  // A word is one step back, however many keys it took.
  history[isTyping ? "replaceState" : "pushState"](null, "", address({ filter: target.value }));
  isTyping = true;
  draw();
});
byId("filter").addEventListener("change", () => (isTyping = false));
byId("interval").addEventListener(
  "change",
  ({ target }) => (location.hash = address({ interval: target.value })),
);
byId("more").addEventListener("click", () => {
  showMore();
  draw();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("filter") || subject()) return;
  event.preventDefault();
  byId("filter").focus();
});
document.addEventListener("selectionchange", tick);
document.addEventListener("visibilitychange", tick);
window.addEventListener("hashchange", followAddress);
setInterval(tick, TICK_MS);
followAddress();
