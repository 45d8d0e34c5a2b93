// The lists of guests and of interfaces: their tabs, filter, order and cells.

import { address, interval, view } from "./address.js";
import { badge, byId, element, fill, fillDetails, setText } from "./dom.js";
import * as format from "./format.js";
import { showHosts } from "./hosts.js";
import { oldTargets, pollerName } from "./judgement.js";
import { guestColumns, guestRows, interfaceColumns, interfaceRows } from "./rows.js";

// More rows at once make typing in the filter lag.
const PAGE_ROWS = 250;
const TABS = { guests: "Guests", interfaces: "All interfaces", unowned: "Without a guest" };

const natural = new Intl.Collator("en", { numeric: true }).compare;
const folded = (text) => text.normalize("NFKC").toLowerCase();

let rowLimit = PAGE_ROWS;
let made = {};

export function showMore() {
  rowLimit += 4 * PAGE_ROWS;
}

/** Made once for each answer, and not for each key that is typed. */
function lists(report, usage) {
  if (made.report !== report || made.usage !== usage) {
    const old = oldTargets(report);
    const interfaces = interfaceRows(report, old);
    const guests = guestRows(report, usage?.usage ?? [], old);
    made = {
      report,
      usage,
      guests,
      interfaces,
      unowned: interfaces.filter((row) => !row.hasGuest),
    };
  }
  return made;
}

function matching(rows, filter) {
  const wanted = folded(filter).split(/\s+/).filter(Boolean);
  const words = (row) => [...row.cells.flatMap((cell) => [cell.text, cell.small]), ...row.hidden];
  return rows.filter((row) =>
    wanted.every((word) => (row.words ??= folded(words(row).join(" "))).includes(word)),
  );
}

/** `sort` is a column's key, with a minus for the highest first. Empty cells always come last. */
function sorted(rows, columns, sort) {
  const index = columns.findIndex((column) => column.key === sort.replace(/^-/, ""));
  const sign = sort.startsWith("-") ? -1 : 1;
  const byColumn = (a, b) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? natural(a, b) : a - b);
  };
  return rows.sort(
    (a, b) =>
      (index < 0 ? b.rank - a.rank : byColumn(a.cells[index].value, b.cells[index].value)) ||
      natural(a.cells[0].text, b.cells[0].text),
  );
}

function drawHeading({ key, title, kind = "text", high, hint }, sort) {
  const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
  const next = (order ? order === "ascending" : high) ? `-${key}` : key;
  const sorter = element(
    "a",
    { href: address({ sort: next }), "data-focus": `sort ${key}` },
    title,
  );
  return element(`th.${kind}`, { scope: "col", "aria-sort": order, title: hint }, sorter);
}

function drawCell(cell, { kind = "text", key }, row, here) {
  let content = format.visible(cell.text);
  if (cell.badge) content = badge(cell.badge, content);
  if (cell.opens) {
    const href = `#${new URLSearchParams({ ...cell.opens, ...here })}`;
    content = element("a", { href, "data-focus": `${key} ${row.key}` }, element("bdi", content));
  }
  const meter =
    cell.meter != null &&
    element("meter", { value: cell.meter, low: 0.8, high: 0.9999, optimum: 0 });
  const small = cell.small && element("small", element("bdi", format.visible(cell.small)));
  return element(
    `td.${kind}`,
    { "aria-hidden": kind === "trend" || null },
    content,
    " ",
    meter,
    small,
  );
}

function showRows(rows, columns) {
  // The <tr>s are kept: they remember their heights, so a refresh does not shift the view.
  const lines = [...byId("rows").children];
  const here = view();
  for (const spare of lines.slice(rows.length)) spare.remove();
  rows.forEach((row, index) => {
    const line = lines[index] ?? byId("rows").appendChild(element("tr"));
    line.classList.toggle("old", Boolean(row.isOld));
    fill(
      line,
      row.cells.map((cell, place) => drawCell(cell, columns[place], row, here)),
    );
  });
}

function showUsageNotes(usage, list) {
  const { failure, data } = usage;
  const age = data ? ` What is shown is ${format.age(usage.ageSeconds)} old.` : "";
  const note =
    failure &&
    `Usage is ${failure.status === 403 ? "withheld" : "not to be had"}. ${format.sentence(failure.message)}${age}`;
  setText(byId("usage-note"), list === "guests" && note);
  const warnings = (list === "guests" && data?.warnings) || [];
  const items = warnings.slice(0, PAGE_ROWS).map((text) => element("li", format.visible(text)));
  fillDetails(
    byId("usage-warnings"),
    `${format.count(warnings.length, "warning")} about usage`,
    items,
  );
}

export function showOverview(report, usage) {
  const { filter = "", sort = "", list: asked } = view();
  const all = lists(report, usage.data);
  const found = Object.fromEntries(
    Object.keys(TABS).map((key) => [key, matching(all[key], filter)]),
  );
  const fallback = found.guests.length || !found.interfaces.length ? "guests" : "interfaces";
  const list = Object.hasOwn(TABS, asked) ? asked : fallback;
  const rows = found[list];
  const columns =
    list === "guests"
      ? guestColumns(pollerName(interval(view()), report.interfaces))
      : interfaceColumns;

  showHosts(report);
  const tab = ([key, title]) => {
    const attributes = {
      href: address({ list: key }),
      "aria-current": key === list || null,
      "data-focus": key,
    };
    return element("a", attributes, `${title} `, element("span", `${found[key].length}`));
  };
  fill(byId("tabs"), Object.entries(TABS).map(tab));
  byId("list").className = list === "guests" ? "guests" : "interfaces";
  fill(
    byId("headings"),
    columns.map((column) => drawHeading(column, sort)),
  );
  showRows(sorted(rows, columns, sort).slice(0, rowLimit), columns);
  const none =
    list === "guests"
      ? "No interface has a known guest. docs/guests.md says how to name them."
      : "There are none.";
  setText(byId("empty"), !rows.length && (all[list].length ? "Nothing matches the filter." : none));
  setText(
    byId("more"),
    rows.length > rowLimit && `Show more (${rows.length - rowLimit} not shown)`,
  );
  showUsageNotes(usage, list);
}
